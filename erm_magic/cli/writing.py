"""Write several files, all or none."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from erm_magic.core.errors import InputError


def real(path: Path) -> Path:
    """Follow symbolic links. Unlike ``Path.resolve``, this takes loops alike on every Python."""
    return Path(os.path.realpath(path))


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write a file into one line that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was written. "
            "Choose another place."
        ) from None


def rehearse(path: Path) -> None:
    """Write a byte beside the file, which fails in a folder that is read-only or full."""
    with _folder_beside(real(path)) as folder:
        _overwrite(Path(folder, "new"), b"\n")


def write_all(contents: Mapping[Path, str]) -> None:
    """Replace the files, keeping owners, modes and symbolic links. A failure undoes it all."""
    with ExitStack() as folders, ExitStack() as undo:
        drafts = {}
        for path, text in contents.items():
            with refusing(path):
                folder = Path(folders.enter_context(_folder_beside(real(path))))
                drafts[path] = _Draft(real(path), folder, text.encode(errors="backslashreplace"))
        for path, draft in drafts.items():
            with refusing(path):
                undo.callback(draft.undo)
                draft.commit()
        undo.pop_all()


class _Draft:
    """A file's new content and its old one, both ready in a folder beside it."""

    def __init__(self, target: Path, folder: Path, content: bytes) -> None:
        self._target, self._new, self._old = target, folder / "new", folder / "old"
        self._renames = True
        _overwrite(self._new, content)
        if not target.exists():
            return
        self._renames = _take_identity(self._new, target)
        if not (self._renames and _link(target, self._old)):
            shutil.copy2(target, self._old)
            _take_identity(self._old, target)

    def commit(self) -> None:
        self._put(self._new)

    def undo(self) -> None:
        if self._renames and self._new.exists():
            return
        if self._old.exists():
            self._put(self._old)
        else:
            self._target.unlink(missing_ok=True)

    def _put(self, version: Path) -> None:
        if self._renames:
            version.replace(self._target)
        else:
            # A file that cannot be given to its owner stays theirs only if it is written into.
            _overwrite(self._target, version.read_bytes())


def _folder_beside(target: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=".erm-magic-", dir=target.parent, ignore_cleanup_errors=True)


def _take_identity(draft: Path, target: Path) -> bool:
    """Give the draft the target's owner, group, mode and attributes, if that is allowed."""
    wanted, own = target.stat(), draft.stat()
    if (wanted.st_uid, wanted.st_gid) != (own.st_uid, own.st_gid):
        try:
            os.chown(draft, wanted.st_uid, wanted.st_gid)
        except OSError:
            return False
    shutil.copystat(target, draft)
    os.utime(draft, ns=(own.st_atime_ns, own.st_mtime_ns))
    return True


def _link(target: Path, name: Path) -> bool:
    try:
        name.hardlink_to(target)
    except OSError:  # Not every file system has hard links.
        return False
    return True


def _overwrite(path: Path, content: bytes) -> None:
    # Truncating last keeps the old blocks, so that the old content fits again on a full disk.
    with path.open("r+b" if path.exists() else "wb") as stream:
        stream.write(content)
        stream.truncate()
        stream.flush()
        os.fsync(stream.fileno())
