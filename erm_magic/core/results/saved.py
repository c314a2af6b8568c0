"""Open reports that were saved as JSON or inside a notebook."""

import json
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import cattrs
from cattrs.strategies import configure_union_passthrough

from erm_magic.core.errors import InputError
from erm_magic.core.results.report import FORMAT, METADATA_KEY, Report
from erm_magic.core.signals import heeding_signals

Source = str | PathLike[str] | Mapping[str, Any]

_converter = cattrs.Converter()
configure_union_passthrough(str | bool | int | float | None, _converter)
_converter.register_structure_hook(float, lambda value, _: math.nan if value is None else value)


@heeding_signals(Exception)
def load_reports(source: Source) -> list[Report]:
    """Return every report in a notebook, a JSON file or the result of ``Report.to_dict``.

    Parameters
    ----------
    source : path or dict
        A saved notebook, a file written by ``erm-magic annotate --json``, or one report.
    """
    try:
        saved = source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
        return [_structure(report) for report in _find(saved)]
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, cattrs.BaseValidationError) as error:
        raise InputError(
            f"Cannot read a saved report ({error}). "
            "Pass a notebook, a JSON report or the result of Report.to_dict()."
        ) from error


def load_report(source: Source) -> Report:
    """Return the one report saved in ``source``; it shows as its card again.

    Examples
    --------
    >>> import erm_magic as erm
    >>> saved = erm.bound_class(n=1000, errors=100).to_dict()
    >>> erm.load_report(saved).evaluations[0].value
    0.1
    """
    reports = load_reports(source)
    if len(reports) != 1:
        raise InputError(f"Found {len(reports)} reports, not one. Use load_reports to list them.")
    return reports[0]


def _find(saved: Any) -> list[Mapping[str, Any]]:
    if "reports" in saved:
        return list(saved["reports"])
    if "cells" not in saved:
        return [saved]
    outputs = (output for cell in saved["cells"] for output in cell.get("outputs", ()))
    return [o["metadata"][METADATA_KEY] for o in outputs if METADATA_KEY in o.get("metadata", ())]


def _structure(saved: Mapping[str, Any]) -> Report:
    if saved["format"] != FORMAT:
        raise InputError(
            f"This report has format {saved['format']!r}, and this release reads format {FORMAT}. "
            "Upgrade erm_magic."
        )
    return _converter.structure(saved, Report)
