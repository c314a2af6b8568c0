"""Python 3.11's profile function stays out of a library's import, and misses nothing after it."""

import sys

import pytest

SCORE = "GaussianNB().fit(Xa, ya).score(Xb, yb)"
# The stored error keeps the module's frame alive.
LIBRARY = """\
import sys
try:
    import no_such_module
except ImportError as error:
    kept = error
profile = sys.getprofile()
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Write a module, as a library's or as the user's own."""
    before = set(sys.modules)

    def install(name, source, folder="site-packages"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path / folder)

    yield install
    for name in {"some_library", "own_module"} - before:
        sys.modules.pop(name, None)


def test_a_library_is_imported_unprofiled_and_the_rest_of_the_cell_is_seen(watch, install, shell):
    install("some_library", LIBRARY)
    assert watch(f"import some_library\n{SCORE}").reports
    assert shell.ev("some_library.profile") is None


@pytest.mark.parametrize("error", ["ImportError", "KeyboardInterrupt"])
def test_the_cell_is_seen_after_an_import_that_fails(watch, install, error):
    install("some_library", f"{LIBRARY}raise {error}")
    ran = watch(f"try:\n    import some_library\nexcept {error} as e:\n    kept = e\n{SCORE}")
    assert ran.reports
    assert "observed" not in ran.text


def test_an_import_that_ends_the_cell_adds_no_line(watch, install):
    install("some_library", f"{LIBRARY}raise ImportError")
    assert not watch("import some_library", fails=True).text


def test_the_users_own_module_is_watched_around_its_imports(watch, install):
    install("some_library", LIBRARY)
    source = f"""\
import dataclasses, some_library
from __main__ import GaussianNB, Xa, Xb, ya, yb
@dataclasses.dataclass
class Settings:
    depth: int
{SCORE}"""
    install("own_module", source, "project")
    assert watch("import own_module").reports


def test_a_library_that_another_one_imports_is_watched_in_the_same_cell(execute, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "some_library.py").write_text("from sklearn.metrics import *")
    notebook = execute(
        f"import sys; sys.path.append(r'{tmp_path}/site-packages')",
        "%load_ext erm_magic\n%erm_watch on",
        "import some_library\nsome_library.f1_score([0, 1, 1] * 20, [0, 1, 0] * 20);",
    )
    [card] = notebook.cells[2].outputs
    assert card.metadata["erm_magic"]["evaluations"][0]["metric"] == "f1"
