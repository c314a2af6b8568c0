"""The ``erm-magic`` command."""

import argparse
import json
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from erm_magic.core.errors import InputError

if TYPE_CHECKING:
    from erm_magic.cli.gate import Ran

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
        epilog="Exit status: 0 done, 1 failed --fail-on, 2 not annotated, 130 Ctrl-C.",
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
    add("--force", action="store_true", help="replace files that are not earlier outputs")
    add(
        "--fail-on",
        choices=_SEVERITIES,
        help="exit with 1 on a finding this grave or graver, or on a cell that was not observed",
    )
    add("--allow-unobserved", action="store_true", help="name such cells, but let them pass")
    add("--mute", action="append", default=[], metavar="CODE", help="leave out this finding")
    add("--delta", type=_between(0, 1), help="chance that an interval misses; default: 0.05")
    add("--groups", metavar="COLUMN", help="the column of the rows' groups, or none")
    add("--time", metavar="COLUMN", help="the column of the rows' time, or none")
    add("--by", metavar="COLUMN", help="add a table of these subgroups to each held-out score")
    add("--baseline", metavar="COLUMN", help="compare each held-out score with these predictions")
    add(
        "--metric",
        action="append",
        default=[],
        type=_function,
        metavar="FUNCTION",
        help="watch this function of the notebook's, and call it again",
    )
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


def _function(name: str) -> str:
    if not all(map(str.isidentifier, name.split("."))):
        raise argparse.ArgumentTypeError(f"must be the name of a function; got {name}")
    return name


def _annotate(arguments: argparse.Namespace) -> int:
    # Imported here so that --help answers at once.
    from erm_magic.cli import files, gate, kernel, targets, writing
    from erm_magic.core.results.report import METADATA_KEY

    source: Path = arguments.notebook
    saved = files.read_bytes(source)
    notebook = files.parse_notebook(saved, source)
    copy = arguments.output or (source if arguments.in_place else targets.default_copy(source))
    named = {"notebook": copy, "html": arguments.html, "json": arguments.json}
    paths = {kind: path for kind, path in named.items() if path}
    targets.check_targets(source, notebook, paths, force=arguments.force)
    _check_metrics(notebook.cells, arguments.metric)
    if arguments.html:
        files.check_page(notebook)
    cells, summary = kernel.run_watched(
        notebook,
        folder=source.parent,
        kernel=arguments.kernel,
        timeout=arguments.timeout,
        allow_errors=arguments.allow_errors,
        config={name: getattr(arguments, name) for name in ("delta", "mute")},
        declared={name: getattr(arguments, name) for name in ("groups", "time", "by", "baseline")},
        metrics=arguments.metric,
        witnessed=bool(arguments.fail_on),
    )
    reports = [{"cell": c.execution_count, **r} for c in notebook.cells for r in gate.reports_of(c)]
    lines, failed = _judge(cells, arguments)
    contents = {copy: files.as_ipynb(notebook)}
    if arguments.html:
        top = summary.data["text/html"] if summary else None
        contents[arguments.html] = files.as_html(notebook, source.stem, top)
    if arguments.json:
        found = {"reports": reports, "summary": summary and summary.metadata[METADATA_KEY]}
        contents[arguments.json] = json.dumps(found, indent=1) + "\n"
    if writing.real(copy) == writing.real(source) and files.read_bytes(source) != saved:
        raise InputError(f"{source} was edited while it ran, so it was left alone. Run this again.")
    # Once more, since the notebook's code may have written or removed files.
    targets.check_targets(source, notebook, paths, force=arguments.force)
    writing.write_all(contents)
    if summary:
        lines += [*[""] * bool(lines), summary.data["text/plain"].partition("▸")[0].rstrip(), ""]
    lines.append(f"Wrote {copy} with {len(reports)} card{'s' * (len(reports) != 1)}.")
    _print("\n".join(lines))
    return _FOUND if failed else 0


def _check_metrics(cells: Sequence[Any], functions: Sequence[str]) -> None:
    """Refuse, before the notebook runs, a function that its code never names."""
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    words = set(re.findall(r"\w+", code))
    for name in (function.rpartition(".")[2] for function in functions):
        if name not in words:
            raise InputError(f"The notebook has no function {name}. Give --metric the name of one.")


def _print(text: str) -> None:
    # A redirected stdout on Windows cannot encode every character that a finding may hold.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def _judge(cells: Sequence["Ran"], arguments: argparse.Namespace) -> tuple[list[str], bool]:
    """Return a line for each finding and each unobserved cell, and whether the gate fails."""
    from erm_magic.cli import gate

    failing = _SEVERITIES[_SEVERITIES.index(arguments.fail_on) :] if arguments.fail_on else ()
    lines, failed = [], False
    for ran in cells:
        place = f"cell {ran.cell.execution_count}"
        for found in gate.findings_of(ran):
            severity, code = found["severity"], found["code"]
            if code not in arguments.mute and severity in (*failing, *_SEVERITIES[1:]):
                lines.append(f"{place}: {severity}: {code}: {found['message']}")
                failed |= severity in failing
        texts = (output.get("data", {}).get("text/plain", "") for output in ran.cell.outputs)
        below = {f"erm_magic: {trouble}" for trouble in (ran.testimony or {}).get("troubles", ())}
        lines += (f"{place}: {t}" for t in texts if t.startswith("erm_magic: ") and t not in below)
    for ran, reason in gate.unobserved(cells) if failing else ():
        lines.append(f"cell {ran.cell.execution_count}: unobserved: {reason}.")
        failed |= not arguments.allow_unobserved
    return lines, failed
