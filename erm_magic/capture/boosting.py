"""What the boosters' adapters share: curves out of the scores of each round."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from erm_magic.capture.calls import Call
from erm_magic.capture.facts import Fact, Fitted, Sliced, Training
from erm_magic.capture.log_facts import Evaluated, LoggedCurve, Used

# The values of each metric on each set of rows, by their names.
Log = Mapping[str, Mapping[str, Sequence[float]]]


def labels_in(container: Any) -> Any:
    """Return the labels in a booster's container. Those from a file may come as text."""
    import numpy as np

    if not hasattr(type(container), "get_label"):
        return None
    with suppress(ValueError):
        return np.asarray(container.get_label(), float)
    return np.asarray(container.get_label())


def fit_on(model: Any, call: Call, data: Any, training: Training) -> Iterator[Fact]:
    """Yield a fit on a container, or else how its containers were used, as those of files."""
    if call.source is not None:
        yield Fitted(model, call.source, None, training=training)
        return
    yield Used(model, data)
    yield from (
        Used(model, rows, stops=True) for rows, _ in training.stopped_on if rows is not data
    )


def results_in(call: Call) -> list[Any]:
    """Return what each scoring of a round gave, inside a call."""
    return [fact.results for fact in call.inner if isinstance(fact, Evaluated)]


def parts_in(call: Call) -> list[Any]:
    """Return the training and test positions of each fold that a call cut."""
    return [fact.positions for fact in call.inner if isinstance(fact, Sliced)]


def log_of(results: Iterable[Sequence[Any]]) -> Log:
    """Return the log of results that each begin with a set, a metric and a value."""
    log: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for rows, metric, value, *_ in results:
        log[rows][metric].append(float(value))
    return log


def curves_of(scores: Mapping[str, Sequence[float]], stock: Mapping[str, str]) -> list[LoggedCurve]:
    """Return the curves of one set of rows. ``stock`` holds our names for the library's."""
    return [LoggedCurve(stock.get(name), values, name=name) for name, values in scores.items()]


def fold_curves(
    test: Mapping[str, Sequence[float]],
    train: Mapping[str, Sequence[float]],
    stock: Mapping[str, str],
    folds: int,
) -> list[LoggedCurve]:
    """Return the curves of a cross-validation, whose folds were scored in turn in each round."""

    def by_round(values: Sequence[float]) -> list[Sequence[float]]:
        return [values[start : start + folds] for start in range(0, len(values), folds)]

    return [
        LoggedCurve(
            stock.get(name), by_round(values), [sum(v) / folds for v in by_round(trained)], name
        )
        for name, values in test.items()
        for trained in [train.get(name, ())]
    ]
