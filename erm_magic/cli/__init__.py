"""The ``erm-magic`` command."""

import argparse
import json
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from erm_magic.core.errors import InputError

if TYPE_CHECKING:
    from nbformat import NotebookNode

_SEVERITIES = ("note", "warning", "invalid")
_FOUND, _FAILED, _INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        return _annotate(arguments)
    except (InputError, OSError) as error:
        print(f"erm-magic: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        print("erm-magic: Interrupted.", file=sys.stderr)
        return _INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="erm-magic", description="Intervals and checks for the model scores in a notebook."
    )
    annotate = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "annotate",
        help="run a notebook's code, and write a copy with a card under each score",
        description="Runs the notebook's code in a kernel, in the notebook's folder, and writes a "
        "copy with a card under each score. Annotate only notebooks that you trust.",
        epilog="Exit status: 0 done, 1 a finding reached --fail-on, 2 not annotated, 130 Ctrl-C.",
    )
    add = annotate.add_argument
    add("notebook", type=Path, metavar="NOTEBOOK.ipynb")
    either = annotate.add_mutually_exclusive_group().add_argument
    either(
        "-o", "--output", type=Path, metavar="OUT.ipynb", help="default: NOTEBOOK.annotated.ipynb"
    )
    either("--in-place", action="store_true", help="replace the notebook's outputs")
    add("--html", type=Path, metavar="OUT.html", help="also write the copy as a web page")
    add("--json", type=Path, metavar="OUT.json", help="also write the cards' reports")
    add("--fail-on", choices=_SEVERITIES, help="exit with 1 on a finding this grave, or graver")
    add("--mute", action="append", default=[], metavar="CODE", help="leave out this finding")
    add("--delta", type=_between(0, 1), help="chance that an interval misses; default: 0.05")
    add("--kernel", metavar="NAME", help="default: the notebook's own")
    add("--timeout", type=_between(0, math.inf), metavar="SECONDS", help="limit for each cell")
    add("--allow-errors", action="store_true", help="go on after a cell fails")
    return parser


def _between(low: float, high: float) -> Any:
    def number(text: str) -> float:
        if not low < float(text) < high:
            raise argparse.ArgumentTypeError(f"must be above {low} and below {high}; got {text}")
        return float(text)

    return number


def _annotate(arguments: argparse.Namespace) -> int:
    # Imported here so that --help answers at once.
    from erm_magic.cli import files, kernel
    from erm_magic.core.results.report import METADATA_KEY

    source: Path = arguments.notebook
    saved = files.read_bytes(source)
    notebook = files.parse_notebook(saved, source)
    copy = source if arguments.in_place else source.with_suffix(".annotated.ipynb")
    copy = arguments.output or copy
    files.check_targets(source, copy, arguments.html, arguments.json)
    kernel.run_watched(
        notebook,
        folder=source.parent,
        kernel=arguments.kernel,
        timeout=arguments.timeout,
        allow_errors=arguments.allow_errors,
        config={name: getattr(arguments, name) for name in ("delta", "mute")},
    )
    reports = [
        {"cell": cell, **output.metadata[METADATA_KEY]}
        for cell, output in _outputs(notebook)
        if METADATA_KEY in output.metadata
    ]
    contents = {copy: files.as_ipynb(notebook)}
    if arguments.html:
        contents[arguments.html] = files.as_html(notebook, source.stem)
    if arguments.json:
        contents[arguments.json] = json.dumps({"reports": reports}, indent=1) + "\n"
    if copy.resolve() == source.resolve() and source.read_bytes() != saved:
        raise InputError(f"{source} was edited while it ran, so it was left alone. Run this again.")
    for path, text in contents.items():
        files.write_atomically(path, text)
    return _sum_up(notebook, reports, copy, arguments.fail_on)


def _outputs(notebook: "NotebookNode") -> Iterator[tuple[int | None, "NotebookNode"]]:
    """Yield each rich output, with the execution count of its cell."""
    for cell in notebook.cells:
        yield from ((cell.execution_count, o) for o in cell.get("outputs", ()) if "data" in o)


def _sum_up(
    notebook: "NotebookNode", reports: Sequence[dict[str, Any]], copy: Path, fail_on: str | None
) -> int:
    failing = _SEVERITIES[_SEVERITIES.index(fail_on) :] if fail_on else ()
    findings = [(report["cell"], finding) for report in reports for finding in report["findings"]]
    lines = [
        f"cell {cell}: {finding['severity']}: {finding['code']}: {finding['message']}"
        for cell, finding in findings
        if finding["severity"] in (*failing, *_SEVERITIES[1:])
    ]
    # A cell that could not be annotated must not pass for one with no findings.
    texts = ((cell, output.data.get("text/plain", "")) for cell, output in _outputs(notebook))
    lines += (f"cell {cell}: {text}" for cell, text in texts if text.startswith("erm_magic: "))
    lines.append(f"Wrote {copy} with {len(reports)} card{'s' * (len(reports) != 1)}.")
    # A redirected stdout on Windows cannot encode every character that a finding may hold.
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "replace").decode(encoding))
    return _FOUND if any(finding["severity"] in failing for _, finding in findings) else 0
