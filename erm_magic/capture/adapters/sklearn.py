"""scikit-learn: splits, steps, metrics, cross-validation and searches."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from erm_magic.capture.adapters import logs_of_last_step, training_of
from erm_magic.capture.adapters.models import fit, is_model, weights_in
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import (
    Fact,
    Folded,
    Measured,
    Predicted,
    Ranked,
    Split,
    Training,
    Transformed,
    Validated,
)

_METRICS = """
    accuracy_score average_precision_score balanced_accuracy_score brier_score_loss
    cohen_kappa_score d2_absolute_error_score d2_brier_score d2_log_loss_score d2_pinball_score
    d2_tweedie_score explained_variance_score f1_score fbeta_score hamming_loss hinge_loss
    jaccard_score log_loss matthews_corrcoef max_error mean_absolute_error
    mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss mean_poisson_deviance
    mean_squared_error mean_squared_log_error mean_tweedie_deviance median_absolute_error
    precision_score r2_score recall_score roc_auc_score root_mean_squared_error
    root_mean_squared_log_error top_k_accuracy_score zero_one_loss
"""
# Tables and curves of predictions, each with the function that gives its standard summary.
_SUMMARIES = {
    "confusion_matrix": ("confusion matrix", "accuracy_score"),
    "roc_curve": ("ROC curve", "roc_auc_score"),
    "precision_recall_curve": ("precision-recall curve", "average_precision_score"),
}
_PER_CLASS = ("precision_score", "recall_score", "f1_score")
_RANKERS = "chi2 f_classif f_regression mutual_info_classif mutual_info_regression r_regression"
_SCALERS = ("scale", "minmax_scale", "maxabs_scale", "robust_scale")
# Nothing inside these is wanted. Two are private names: if they move, Python 3.11 only slows down,
# and tests/capture/test_adapters.py fails.
_UNWANTED = ("clone", "_fit_and_score", "_fit_and_predict")


def _is_estimator(kind: type) -> bool:
    return "sklearn" in packages_of(kind) and hasattr(kind, "get_params")


def _is_search(kind: type) -> bool:
    return _is_estimator(kind) and hasattr(kind, "_run_search")


def _split(call: Call, parts: Any) -> Iterator[Fact]:
    yield Split([value for name, value in call.arguments.items() if name.isdigit()], parts)


def _fold(call: Call, fold: Any) -> Iterator[Fact]:
    if isinstance(fold, tuple | list) and len(fold) == 2:
        yield Folded(call.owner, call.positional(0), call.arguments.get("groups"), *fold)


def _fit(call: Call, result: Any) -> Iterator[Fact]:
    """Read the fit of a model, of a step, or of what is both."""
    owner = call.owner
    # A pipeline's class has predict whatever its last step; a stack has it only once fitted.
    if hasattr(owner, "predict") if hasattr(type(owner), "named_steps") else is_model(type(owner)):
        yield from fit(call, result)
        if hasattr(type(owner), "named_steps"):
            yield from logs_of_last_step(owner, call.arguments)
    if call.name == "fit_resample":
        yield Transformed(owner, call.source, result[0], resamples=True)
    elif hasattr(owner, "transform"):
        output = result if call.name == "fit_transform" else None
        yield Transformed(owner, call.source, output, True, call.positional(1) is not None)


def _transform(call: Call, output: Any) -> Iterator[Fact]:
    yield Transformed(call.owner, call.source, output)


def _scale(call: Call, output: Any) -> Iterator[Fact]:
    if call.arguments["axis"] == 0:
        yield Transformed(f"{call.name}()", call.source, output, fitted=True)


def _rank(call: Call, result: Any) -> Iterator[Fact]:
    scores = result[0] if isinstance(result, tuple) else result
    yield Ranked(f"{call.name}()", call.positional(0), scores)


def _validation(call: Call, model: Any, y: Any, **results: Any) -> Validated:
    given = {**call.arguments, **(call.arguments.get("params") or {})}
    learner = model.estimator if model is call.owner else model
    # Only the rows that the caller passed can be common to all folds.
    passed = any(name.endswith("eval_set") for name in given)
    results["stopped_on"] = training_of(learner, given).stopped_on if passed else ()
    return Validated(model, call.source, y, given.get("groups"), weights_in(given), **results)


def _cross_validate(call: Call, result: Any) -> Iterator[Fact]:
    model, y = call.positional(0), call.positional(2)
    if call.name == "cross_val_predict":
        predicted = Predicted(model, call.arguments["method"], call.source, result)
        yield _validation(call, model, y, predicted=predicted)
    else:
        results = result if isinstance(result, dict) else {"test_score": result}
        yield _validation(call, model, y, scoring=call.arguments["scoring"], results=results)


def _search(call: Call, result: Any) -> Iterator[Fact]:
    yield from _fit(call, result)
    yield _validation(call, call.owner, call.positional(1))


def _measured(call: Call, metrics: list[Any], values: Any = None, table: Any = None) -> Measured:
    """Return the fact. A metric's two arrays have various names, but all start with y."""
    arrays = (v for name, v in call.arguments.items() if name.startswith(("y", "pred", "prob")))
    truth, guess, *_ = (*(a for a in arrays if not isinstance(a, str | None)), None, None)
    return Measured(truth, guess, metrics, values, call.arguments.get("sample_weight"), table)


def _with(name: str, options: Mapping[str, Any]) -> Any:
    """Return the metric function of that name, with those of the options that it takes."""
    from erm_magic.core.metrics.stock import stock_defaults

    function = getattr(sys.modules["sklearn.metrics"], name)
    defaults = stock_defaults(function)
    given = {k: v for k, v in options.items() if k in defaults and v is not defaults[k]}
    return partial(
        function, **{k: v for k, v in given.items() if not k.startswith(("y", "sample"))}
    )


def _metric(call: Call, value: Any) -> Iterator[Fact]:
    options = call.arguments
    if call.name in _PER_CLASS and options["average"] is None:
        yield from _per_class(call, [call.name])
    elif options.get("normalize") is False:  # A count of rows, which the user may then divide.
        plain = _with(call.name, {**options, "normalize": True})
        yield _measured(call, [plain], table="count")
    elif type(value).__name__ == "ndarray" and "multioutput" in options:
        from erm_magic.core.metrics import per_output, resolve_metric

        metrics = per_output(resolve_metric(_with(call.name, options)), value[None])
        yield _measured(call, metrics, value.tolist())
    else:
        yield _measured(call, [_with(call.name, options)], [value])


def _summary(call: Call, _: Any) -> Iterator[Fact]:
    table, function = _SUMMARIES[call.name]
    fact = _measured(call, [], table=table)
    classes, labels, positive = _classes(fact), *map(call.arguments.get, ("labels", "pos_label"))
    if labels is not None and not {*classes, *_classes(fact, "guess")} <= {*labels}:
        return  # The table leaves rows out.
    if call.name == "confusion_matrix" or len(classes) == 2:
        flipped = function == "roc_auc_score" and positive not in (None, classes[-1])
        options = {"pos_label": classes[-1] if positive is None else positive}
        yield _measured(call, [] if flipped else [_with(function, options)], table=table)


def _report(call: Call, _: Any) -> Iterator[Fact]:
    names = _PER_CLASS[: 3 if call.arguments.get("beta", 1) == 1 else 2]
    multilabel = _is_multilabel(call.positional(0))
    # With chosen labels, or several a row, the report has a micro average in accuracy's place.
    if call.name == "classification_report" and call.arguments["labels"] is None and not multilabel:
        yield _measured(call, [_with("accuracy_score", {})])
    yield from _per_class(call, names)


def _per_class(call: Call, names: Any) -> Iterator[Fact]:
    """Read scores that were shown class by class: those of the positive class, or their mean."""
    options, table = dict(call.arguments), None
    if options.get("average") is None:
        fact, labels = _measured(call, []), options["labels"]
        classes = sorted({*_classes(fact), *_classes(fact, "guess")})
        binary = len(classes) == 2 and labels is None and not _is_multilabel(fact.truth)
        options |= {"average": "binary" if binary else "macro"}
        options |= {"pos_label": 1 if 1 in classes else classes[-1]} if binary else {}
        table = None if binary or call.name == "classification_report" else "scores per class"
    yield _measured(call, [_with(name, options) for name in names], table=table)


def _is_multilabel(labels: Any) -> bool:
    return getattr(labels, "shape", ())[1:] not in ((), (1,))


def _classes(fact: Measured, side: str = "truth") -> list[Any]:
    from erm_magic.capture.arrays import snapshot
    from erm_magic.core.metrics import factorize

    values = snapshot(getattr(fact, side))
    return [] if values is None else list(factorize(values)[0].tolist())


def _training(model: Any, arguments: Mapping[str, Any]) -> Training:
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import FixedThresholdClassifier

    from erm_magic.core.records.learners import parameters

    settings = parameters(model)
    parts = [model, *settings.values()]
    bases = [part.estimator for part in parts if isinstance(part, FrozenEstimator)]
    flags = (
        v is True if k.endswith("prefit") else type(v) is str and v == "prefit"
        for k, v in settings.items()
    )
    if any(flags):
        bases += [part for part in parts[1:] if hasattr(part, "predict")]
    only_wraps = isinstance(model, FrozenEstimator | FixedThresholdClassifier)
    stopped = arguments.get("X_val") is not None and vars(model).get("do_early_stopping_")
    return Training(
        resumes=settings.get("warm_start") is True,
        bases=bases,
        stopped_on=[(arguments["X_val"], arguments["y_val"])] if stopped else [],
        learns=not (only_wraps and bases),
    )


_SELECTION, _SCORES = "sklearn.model_selection", "sklearn.metrics"
ADAPTER = Adapter(
    (
        Watched("train_test_split", _SELECTION, _split, waits="always"),
        Watched(
            "split", read=_fold, applies=lambda kind: hasattr(kind, "get_n_splits"), yields=True
        ),
        # Their public split only returns this generator. Tests fail if it moves.
        Watched("TimeSeriesSplit._split", _SELECTION, _fold, yields=True),
        Watched("PredefinedSplit._split", _SELECTION, _fold, yields=True),
        Watched("fit", read=_search, applies=_is_search, rows=0, learns=True, inside="folds"),
        *(
            Watched(name, read=_fit, applies=_is_estimator, rows=0, learns=True, waits="always")
            for name in ("fit", "fit_transform", "fit_resample")
        ),
        Watched("partial_fit", read=_fit, applies=_is_estimator, rows=0, learns=True),
        Watched("transform", read=_transform, applies=_is_estimator, rows=0, waits="always"),
        *(Watched(name, "sklearn.preprocessing", _scale, rows=0) for name in _SCALERS),
        *(
            Watched(name, _SELECTION, _cross_validate, rows=1, inside="folds")
            for name in ("cross_val_score", "cross_validate", "cross_val_predict")
        ),
        *(Watched(name, "sklearn.feature_selection", _rank) for name in _RANKERS.split()),
        *(
            Watched(name, _SCORES, _metric, wrappable=True, waits="score")
            for name in _METRICS.split()
        ),
        *(Watched(name, _SCORES, _summary, wrappable=True) for name in _SUMMARIES),
        *(
            Watched(name, _SCORES, _report, wrappable=True)
            for name in ("classification_report", "precision_recall_fscore_support")
        ),
        *(Watched(name, "sklearn") for name in _UNWANTED),
    ),
    _training,
    stock=True,
    pure=True,
    afresh=True,
)
