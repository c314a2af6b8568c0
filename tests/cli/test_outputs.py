"""Outputs are written all or none, and only over what they may replace."""

import errno
import json
import os
from pathlib import Path

import pytest
from nbformat import v4

from erm_magic.cli import main, targets, writing
from erm_magic.core.errors import InputError

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and owners")
ROOT = os.name == "posix" and os.geteuid() == 0
MARK = "open('ran', 'w')"


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def snapshot():
    return {
        path: (path.read_bytes(), path.stat().st_mode, path.stat().st_uid) if path.is_file() else ()
        for path in Path().rglob("*")
    }


def notebook(*sources, **fields):
    return v4.new_notebook(cells=[v4.new_code_cell(source, **fields) for source in sources])


@pytest.fixture
def refusal(write, capsys):
    """Return the one line with which the options are refused, before any code runs."""
    source = write(MARK)

    def refusal(*options, source=source):
        before = snapshot()
        assert main(["annotate", str(source), *options]) == 2
        assert snapshot() == before
        [line] = capsys.readouterr().err.splitlines()
        return line

    return refusal


@pytest.mark.parametrize(
    ("option", "content", "what"),
    [
        ("--json", v4.writes(notebook("1")), "not a file of reports"),
        ("--json", '{"name": "settings"}', "not a file of reports"),
        ("--json", '{"reports": ["May"]}', "not a file of reports"),
        ("--html", v4.writes(notebook("'<html>'")), "not a web page"),
        ("-o", "a,b\n1,2", "not a notebook"),
        ("-o", '{"reports": []}', "not a notebook"),
        ("-o", v4.writes(notebook(MARK, "mine", "mine too")), "an unrelated notebook"),
    ],
    ids=range(7),
)
def test_another_file_is_not_replaced(refusal, option, content, what):
    Path("other").write_text(content)
    assert f"other exists and is {what}" in refusal(option, "other")


def test_an_unrelated_notebook_under_the_default_name_is_not_replaced(refusal):
    Path("données.annotated.ipynb").write_text(v4.writes(notebook("mine")))
    assert "unrelated notebook" in refusal()


def test_counted_ids_do_not_relate_notebooks():
    Path("a").touch()
    Path("b").write_text(v4.writes(notebook("mine", id="cell-0")))
    with pytest.raises(InputError, match="unrelated"):
        targets.check_targets(
            Path("a"), notebook("1", id="cell-0"), {"notebook": Path("b")}, force=False
        )


def test_force_replaces_and_annotating_again_needs_none(write):
    source = write("1")
    Path("out").write_text("other")
    Path("empty").touch()
    command = ["annotate", str(source), "-o", "out", "--html", "page", "--json", "empty"]
    assert main([*command, "--force"]) == 0
    source.write_text(source.read_text().replace('"1"', '"2"'))
    assert main(command) == 0
    assert json.loads(Path("out").read_bytes())["cells"][0]["source"] == ["2"]


def test_an_empty_file_and_any_notebook_with_cards_may_be_replaced():
    card = v4.new_output("display_data", {}, metadata={"erm_magic": {"format": 1}})
    Path("cards").write_text(v4.writes(notebook("mine", outputs=[card])))
    Path("source").touch()
    Path("empty").touch()
    before = snapshot()
    paths = {"notebook": Path("cards"), "json": Path("empty")}
    targets.check_targets(Path("source"), notebook("1"), paths, force=False)
    assert snapshot() == before


@posix
def test_links_hide_no_mistake_even_with_force(refusal):
    Path("loop").symlink_to("loop")
    Path("soft").symlink_to("données.ipynb")
    Path("hard").hardlink_to("données.ipynb")
    Path("dangling").symlink_to("new")
    Path("lost").symlink_to("no/folder")
    os.mkfifo("pipe")
    assert "symbolic links" in refusal(source="loop")
    for options, words in [
        ("-o loop", "symbolic links"),
        ("--json loop/a", "symbolic links"),
        ("--json soft", "named twice"),
        ("--html hard", "named twice"),
        ("-o new --json dangling", "named twice"),
        ("-o lost", "folder is missing"),
        ("--json pipe", "not a regular file"),
        ("--json données.ipynb/a", "Not a directory"),
        ("--json " + "a" * 300, "too long"),
    ]:
        assert words in refusal(*options.split(), "--force")


@posix
@pytest.mark.skipif(ROOT, reason="root may write anywhere")
def test_what_is_read_only_is_refused(refusal):
    Path("locked").touch(0o444)
    Path("folder").mkdir()
    Path("folder/open").touch()
    Path("folder").chmod(0o555)
    assert "read-only" in refusal("--json", "locked")
    assert "Permission denied" in refusal("--json", "folder/new")
    assert "Permission denied" in refusal("--json", "folder/open")


def test_a_full_disk_is_refused_before_the_run(refusal, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in refusal()


def test_a_notebook_that_makes_no_page_is_refused_before_the_run(refusal):
    saved = json.loads(v4.writes(notebook(MARK)))
    saved["cells"][0]["metadata"]["tags"] = 3
    Path("odd").write_text(json.dumps(saved))
    assert "Cannot make a web page" in refusal("--html", "page", source="odd")


@pytest.mark.parametrize(
    "code", ["import os; os.rmdir('out')", "print(1, file=open('out/a', 'w'))"]
)
def test_a_target_that_the_run_spoils_leaves_the_notebook_alone(write, code):
    Path("out").mkdir()
    source = write(code)
    before = source.read_bytes()
    assert main(["annotate", str(source), "--in-place", "--json", "out/a"]) == 2
    assert source.read_bytes() == before


@posix
def test_a_file_too_large_for_the_system_leaves_all_as_it_was():
    import resource

    Path("first").write_text("old")
    before, limits = snapshot(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write second"):
            writing.write_all({Path("first"): "new", Path("second"): "x" * 2000})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot() == before


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("failure", [PermissionError, KeyboardInterrupt])
def test_a_last_step_that_fails_undoes_the_others(monkeypatch, failure, links):
    def replace(self, target, original=Path.replace):
        if target.name == "last":
            raise failure
        return original(self, target)

    monkeypatch.setattr(Path, "replace", replace)
    if not links:
        monkeypatch.setattr(writing, "_link", lambda *_: False)
    for name in ("first", "last"):
        Path(name).write_text("old")
    before = snapshot()
    with pytest.raises(InputError if failure is PermissionError else failure):
        writing.write_all({Path(name): "new" for name in ("first", "fresh", "last")})
    assert snapshot() == before


@posix
def test_writing_keeps_modes_and_links():
    Path("file").write_text("old")
    Path("file").chmod(0o640)
    Path("soft").symlink_to("file")
    Path("hard").hardlink_to("file")
    writing.write_all({Path("soft"): "new"})
    assert Path("soft").is_symlink()
    assert (Path("file").read_text(), Path("hard").read_text()) == ("new", "old")
    assert Path("file").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not ROOT, reason="only root can make another's file")
@pytest.mark.parametrize("may_chown", [True, False])
def test_writing_keeps_the_owner(monkeypatch, may_chown):
    def refuse(*_):
        raise PermissionError

    (path := Path("file")).write_text("old and long")
    os.chown(path, 1234, 5678)
    if not may_chown:
        monkeypatch.setattr(os, "chown", refuse)
    writing.write_all({path: "new"})
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("new", 1234, 5678)
