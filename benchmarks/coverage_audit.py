"""Print the coverage tables: python benchmarks/coverage_audit.py [TABLE[:TEXT IN A ROW] ...]

The tables of the tuning worlds are printed only when they are named.
"""

import sys
from functools import partial

import coverage_derived as derived
import coverage_exact as exact
import coverage_folds as folds
import coverage_rarer as rarer
import coverage_reporting as reporting
import coverage_tuning as tuning
import coverage_widths as held_out
import coverage_worlds as worlds
import numpy as np

SIZES = (30, 100, 1000, 10_000)
# On many rows a proved bound covers barely over 95%, which takes many samples to show.
PROVED_SAMPLES = (300, 300, 1000, 5000)


def table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def percent(*shares):
    return " / ".join(f"{100 * share:.1f}" for share in shares)


def sizes(numbers=SIZES):
    return [f"n = {n:,}" for n in numbers]


def repeat(trial, n, samples):
    rng = np.random.default_rng(n)
    return np.mean([trial(rng, n) for _ in range(samples)], axis=0)


def enumerated():
    names = ["clopper-pearson", *exact.METHODS]
    rows = ([m, *(f"{100 * exact.binomial(m, n):.2f}" for n in SIZES)] for m in names)
    table(["0-1 loss", *sizes()], rows)
    small = (5, 15, 30)
    cases = {
        f"{m}, middle value {v}": partial(exact.three_point, m, middle=v)
        for m in exact.METHODS
        for v in ((0.1, 0.5, 0.9) if m == "gaffke" else (0.1,))
    } | {"F1": exact.f1}
    rows = ([name, *(f"{100 * case(n):.2f}" for n in small)] for name, case in cases.items())
    table(["Three outcomes", *sizes(small)], rows)


def simulated(cases, samples, numbers=SIZES, text=""):
    def names(world):
        metric = getattr(world.metric, "__name__", world.metric)
        return [metric + ", clipped" * ("clip" in world.options), world.name]

    def row(world):
        cells = map(world.coverage, numbers, np.broadcast_to(samples, len(numbers)))
        return [*names(world), *(percent(*cell[:2]) for cell in cells)]

    chosen = (world for world in cases if text in " ".join(names(world)))
    table(["Metric", "Data", *sizes(numbers)], map(row, chosen))


def claims(cases, numbers, text=""):
    def row(name, trial, samples):
        return [name, f"{samples:,}", *(percent(repeat(trial, n, samples)) for n in numbers)]

    table(["Case", "Samples", *sizes(numbers)], (row(*c) for c in cases if text in c[0]))


def tight(cases, numbers=(150, 365, 3000), text=""):
    def cell(case, n):
        covered, width, withheld = case.measure(n, 100 if callable(case.metric) else 500)
        given = f"{percent(covered)}, {width:.2f}×".removesuffix(", nan×") * bool(withheld < 1)
        return given + f" ({withheld:.0%} withheld)" * bool(withheld >= 0.005)

    def row(case):
        metric = getattr(case.metric, "__name__", case.metric)
        return [metric, case.name, *(cell(case, n) for n in numbers)]

    table(["Metric", "Data", *sizes(numbers)], (row(c) for c in cases if text in c.name))


def validated(tasks, numbers=(150, 1000), text=""):
    def row(task, n):
        (covered, width, *_), seen = (folds.measure(task, n, 300, seen=s) for s in (False, True))
        cells = f"{percent(covered)}, {width:.2f}×", f"{percent(seen[0])}, {seen[1]:.2f}×"
        return [task.metric, task.name, f"{n:,}", *cells, *map(percent, seen[2:])]

    header = ["Metric", "Data", "n", "From scores", "From predictions", "Unstable", "Best is worse"]
    table(header, (row(task, n) for task in tasks if text in task.name for n in numbers))


def widths():
    def row(loss):
        trial = partial(derived.widths, loss=loss)
        slacks = (repeat(trial, n, 100) for n in SIZES[1:])
        return [loss, *(f"{ours / a:.2f} / {ours / b:.2f}" for ours, a, b in slacks)]

    table(["Loss", *sizes(SIZES[1:])], map(row, derived.BOUNDED_LOSSES))


SELECTION = [
    ("δ/M, 30 independent candidates (proved)", derived.bonferroni, 1000),
    ("max-T, independent", partial(derived.max_t, likeness=0, risk=0.2), 500),
    ("max-T, alike", partial(derived.max_t, likeness=0.95, risk=0.2), 500),
    ("max-T, alike and near-perfect", partial(derived.max_t, likeness=0.95, risk=0.02), 500),
    ("A truly best candidate is not called worse", derived.best_is_kept, 1000),
    *(
        (f"Difference in {metric}", partial(derived.paired, metric=metric), 1000)
        for metric in ("accuracy", "f1", "roc_auc", "mse")
    ),
]
DERIVED = [
    ("Fold models", derived.fold_models, 2000),
    ("Fold models, identical folds", derived.identical_folds, 2000),
    ("Reused rows, a vote of 99 earlier models", derived.adaptive_reuse, 500),
    ("Rademacher bound and excess risk", derived.rademacher, 200),
    *(
        (
            f"Certificate: {kind}, {noise:.0%} noise",
            partial(derived.certificate, kind=kind, noise=noise),
            200,
        )
        for kind in ("linear", "stump", "tree", "forest")
        for noise in (0, 0.5)
    ),
]
FINDINGS = [
    *(
        (f"heavy-tail, {errors} errors", partial(derived.heavy_tail_fires, errors=errors), 2000)
        for errors in ("Gaussian", "Laplace", "t₃")
    ),
    *(
        (
            f"overfit, {metric}, {errors} errors",
            partial(derived.overfit_fires, metric=metric, errors=errors),
            1000,
        )
        for metric in ("r2", "mse", "accuracy")
        for errors in ("Gaussian", "Laplace")
    ),
    *(
        (
            f"Random guesses beat the baseline, {metric}",
            partial(derived.baseline_beaten, metric=metric),
            1000,
        )
        for metric in ("balanced_accuracy", "mcc", "roc_auc")
    ),
]
TABLES = {
    "enumerated": enumerated,
    "proved": partial(simulated, worlds.PROVED, PROVED_SAMPLES),
    "approximate": partial(simulated, reporting.APPROXIMATE, 1000, SIZES[:3]),
    "rarer": partial(simulated, rarer.REPORTING, 1000),
    "functions": partial(simulated, reporting.FUNCTIONS, 200, SIZES[:3]),
    "uncovered": partial(simulated, worlds.UNCOVERED, 2000),
    "tight": partial(tight, held_out.REPORTING),
    "folds": partial(validated, folds.LEARNERS),
    "searches": partial(validated, folds.SEARCHES),
    "selection": partial(claims, SELECTION, SIZES[:3]),
    "derived": partial(claims, DERIVED, SIZES[:3]),
    "findings": partial(claims, FINDINGS, SIZES[:3]),
    "widths": widths,
}
TUNING = {
    "tuning-tight": partial(tight, held_out.TUNING),
    "tuning-folds": partial(validated, folds.TUNING, (300,)),
    "tuning": partial(simulated, tuning.APPROXIMATE, 2000),
    "tuning-rarer": partial(simulated, rarer.TUNING, 1000),
    "tuning-functions": partial(simulated, tuning.FUNCTIONS, 500, SIZES[:3]),
}

if __name__ == "__main__":
    for name, _, text in (wanted.partition(":") for wanted in sys.argv[1:] or TABLES):
        print(f"\n### {name}")
        (TABLES | TUNING)[name](**({"text": text} if text else {}))
