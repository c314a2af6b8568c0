"""The forms of ``%erm_bound``, each one call of the Python API."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError

import erm_magic as erm
from erm_magic.notebook.arguments import (
    DELTA,
    METRIC,
    Option,
    always,
    evaluate,
    is_column,
    is_label,
    is_text,
    keywords,
    parse,
    quote,
)
from erm_magic.notebook.experiment import check_delta
from erm_magic.notebook.output import say
from erm_magic.notebook.watcher import Watcher

if TYPE_CHECKING:
    from erm_magic.core.results.report import Report

OPTIONS = (
    DELTA,
    METRIC,
    Option("train", "train", "X_train [y_train]"),
    Option("vs", "vs", "OTHER"),
    Option("models", "n_models", "M"),
    Option("adaptive", "adaptive", ""),
    Option("method", "method", "NAME", is_text),
    Option("weights", "weights"),
    Option("groups", "groups"),
    Option("by", "by", "COLUMN", is_column),
    Option("baseline", "baseline", "PREDICTIONS", always),
    Option("costs", "costs"),
    Option("clip", "clip"),
    Option("pos-label", "pos_label", "LABEL", is_label),
    Option("average", "average", "NAME", is_text),
    Option("labels", "labels"),
    Option("ordered", "ordered", ""),
    Option("range", "loss_range", "LOW HIGH"),
    Option("losses", "losses", "LOSSES"),
    Option("loss-matrix", "loss_matrix", "MATRIX"),
    Option("cv", "scores", "SCORES"),
    Option("test-size", "test_size", "SHARE"),
    Option("risk", "risk", "RISK"),
    Option("errors", "errors", "COUNT"),
    Option("n", "n", "ROWS"),
    Option("vc", "vc_dim", "DIMENSION"),
    Option("target", "target", "RISK"),
    Option("optimization", "optimization", "SLACK"),
    Option("power", "power", "0.8"),
)
# A variable or a column, perhaps cut down to the test rows.
_NAMED = re.compile(
    r"""(\w+\.)?(?P<name>(?!(values|loc|iloc)\b)[^\W\d]\w*)(\[["'](?P<column>[\w ]+)["']])?"""
    r"""(\.i?loc)?(\[[^"']*]|\.values)?"""
)
_BY_KEYWORD = {option.keyword: option for option in OPTIONS}
# Without positional arguments, the first of these options that is given chooses the function.
_CHOSEN_BY = {
    "losses": "bound_losses",
    "loss_matrix": "bound_rademacher",
    "scores": "bound_cv",
    "target": "plan",
    "risk": "bound_class",
    "errors": "bound_class",
    "vc_dim": "bound_class",
    "n": "bound_class",
}


def bound_line(
    line: str, namespace: dict[str, Any], watcher: Watcher, *, delta: float, shown: bool
) -> "Report":
    """Return the report that a line asks for. One that is ``shown`` at once repeats no cause."""
    words, given = parse(line, OPTIONS)
    if len(words) > 3:
        raise UsageError(
            f"%erm_bound takes at most a model, X and y; got {quote(' '.join(words))}. Put "
            "parentheses around an expression with spaces, and training rows after --train."
        )
    values = [evaluate(word, namespace) for word in words]
    options = {"delta": delta} | keywords(given, namespace)
    check_delta(options["delta"])
    options |= _named(given, options)
    if not words and (chooser := next((key for key in _CHOSEN_BY if key in options), None)):
        function: Callable[..., Report] = getattr(erm, _CHOSEN_BY[chooser])
        return _call(function, [], options, f"--{_BY_KEYWORD[chooser].name}")
    with watcher.unrecorded():
        history = watcher.caught_up()
        if not words:
            if history and len(options) == 1 and (last := history.last(delta=options["delta"])):
                return last
            from erm_magic.notebook.guess import guess_arguments

            words = guess_arguments(namespace)
            values = [namespace[word] for word in words]
            say(f"took %erm_bound {' '.join(words)}")
        report = _bound_named(words, values, options | {"watched": watcher.witness()})
        report = watcher.shortened(report) if shown else report
    if "vs" in options and words:
        first = words[len(words) == 2 and not _is_model(values[0])]
        return _as_typed(report, (first, given[_BY_KEYWORD["vs"]][0]))
    return report


def _as_typed(report: "Report", names: tuple[str, str]) -> "Report":
    """Return a comparison under the names of the user's two variables."""
    found, plain = report.comparison, all(map(str.isidentifier, names)) and len({*names}) == 2
    if found is None or not plain:
        return report
    return replace(report, comparison=replace(found, called=names))


def _is_model(value: Any) -> bool:
    from erm_magic.core.api.native import is_model

    return is_model(value)


def _named(given: Mapping[Option, list[str]], options: dict[str, Any]) -> dict[str, Any]:
    """Return the subgroups and the baseline under the names that the user typed for them."""
    found = {}
    for key in ("by", "baseline"):
        word, value = given.get(_BY_KEYWORD[key], [""])[0], options.get(key)
        own = isinstance(value, str | dict) or hasattr(value, "columns")
        own = own or (key == "by" and bool(getattr(value, "name", None)))
        if value is not None and not own and (match := _NAMED.fullmatch(word)):
            columns = isinstance(value, list | tuple) and all(hasattr(v, "to_frame") for v in value)
            found[key] = value if columns else {match["column"] or match["name"]: value}
    return found


def _bound_named(words: list[str], values: list[Any], options: dict[str, Any]) -> "Report":
    from erm_magic.core.api.answers import is_answers
    from erm_magic.core.api.native import holds_labels, is_model

    train, first = options.get("train", ()), values[0]
    if not (isinstance(train, tuple) or holds_labels(train)):
        raise UsageError("--train got rows without labels. Write --train X_train y_train.")
    several = first.values() if isinstance(first, dict) and first else [first]
    if len(words) == 1 and not all(map(is_answers, several)):
        return _bound_model(words[0], first, options)
    if len(words) > 1 and is_model(values[1]) and holds_labels(first):
        raise UsageError(f"The model comes first. Write %erm_bound {words[1]} {words[0]}.")
    if len(words) == 2 and not holds_labels(values[1]):
        if is_model(first):
            raise UsageError(
                f"The model {quote(words[0])} needs both rows and labels. "
                f"Write %erm_bound {words[0]} X_test y_test, or give a network a loader."
            )
        if "vs" in options:
            return _call(erm.compare_predictions, [*values, options.pop("vs")], options, "--vs")
        return _call(erm.bound_predictions, values, options, "labels and predictions")
    if "vs" in options:
        return _call(erm.compare, [first, options.pop("vs"), *values[1:]], options, "--vs")
    return _call(erm.bound, values, options, "a model with test rows" if values[1:] else "answers")


def _bound_model(word: str, model: Any, options: dict[str, Any]) -> "Report":
    if hasattr(model, "cv_results_"):
        if not isinstance(rows := options.pop("train", ()), tuple):
            raise UsageError("A search takes its rows as arrays. Write --train X_train y_train.")
        return _call(erm.bound_search, [model, *rows], options, "a search without test rows")
    if "train" not in options:
        raise UsageError(
            f"{quote(word)} alone is not enough, unless it is a fitted search or a list of True "
            "and False. Add test rows (model X_test y_test, or a loader) or --train X_train "
            "y_train; for per-row losses use --losses, and for fold scores --cv."
        )
    return _call(erm.bound, [model], options, "a model without test rows")


def _call(
    function: Callable[..., "Report"], arguments: Sequence[Any], options: dict[str, Any], form: str
) -> "Report":
    """Call the function, unless an option is one that it lacks or needs."""
    parameters = list(inspect.signature(function).parameters.values())[len(arguments) :]
    for keyword in options.keys() - {parameter.name for parameter in parameters}:
        raise UsageError(f"--{_BY_KEYWORD[keyword].name} does not go with {form}. Leave it out.")
    for parameter in parameters:
        if parameter.default is parameter.empty and parameter.name not in options:
            raise UsageError(f"{form} is not enough. Add {_BY_KEYWORD[parameter.name].usage}.")
    return function(*arguments, **options)
