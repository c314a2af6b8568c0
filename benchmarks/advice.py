"""Audit diagnose on known truths: python benchmarks/advice.py [held-out | development] [SEEDS]"""

import sys
from collections import defaultdict

import numpy as np
from advice_worlds import DEVELOPMENT, HELD_OUT, truth
from joblib import Parallel, delayed

import erm_magic as erm

TERM_OF = {"model": "approximation", "data": "estimation", "train": "optimization"}
SETS = {"held-out": HELD_OUT, "development": DEVELOPMENT}


def right_advice(true):
    """Return the advice that the true terms call for, and whether its margin is clear."""
    shares = {advice: true[term] / true["risk"] for advice, term in TERM_OF.items()}
    second, first = sorted(shares.values())[-2:]
    if first < 0.1:
        return "none", first < 0.06
    return max(shares, key=shares.get), first > max(0.2, 1.5 * second)


def audit(scenario, metric, true, seed):
    """Return one run's figures, by name."""
    data = scenario.data(seed)
    report = erm.diagnose(
        scenario.learner(seed), *data, metric=metric, n_jobs=1, fixes=False, progress=False
    )
    found, (wanted, clear) = report.decomposition, right_advice(true)
    right = found.advice == wanted
    useless = found.advice != "none" and true[TERM_OF[found.advice]] < 0.05 * true["risk"]
    figures = {"Advice right": right, "Advice useless": useless}
    if clear:
        figures |= {"Advice right, clear margin": right, "Advice useless, clear margin": useless}
    if found.advice != "none":
        figures[f"Advice right, {'a' if found.support < 0.7 else 'not a'} close call"] = right
    for name, value in (("forecast", found.forecast["4n"]), ("last value", found.risk)):
        figures[f"Relative error at 4n: {name}"] = min(1, abs(value / true["4n"] - 1))
    for term, (low, high) in found.bands.items():
        if term != "optimization" or found.longer:
            figures[f"Range covers: {term}"] = low <= true[term] <= high
    for term in TERM_OF.values():
        figures[f"Error over risk: {term}"] = abs(getattr(found, term) - true[term]) / true["risk"]
    return figures


def curve_covers(scenario, metric, true, seed):
    """Say whether a curve's band at n rows holds the true risk, from 5 folds of 1.25 n rows."""
    data = scenario.world.sample(np.random.default_rng(seed), scenario.n * 5 // 4)
    options = {"train_sizes": [1.0], "scoring": metric, "n_jobs": 1, "progress": False}
    band = erm.learning_curve(scenario.learner(seed), *data, **options).curve.test
    return {"Curve's 95% band covers": band.low[0] <= true["risk"] <= band.high[0]}


def main(name="held-out", seeds="5"):
    runs = Parallel(-1)(
        delayed(measure)(scenario, metric, true, seed)
        for scenario in SETS[name]
        for metric, true in truth(scenario).items()
        for seed in range(int(seeds))
        for measure in (audit, curve_covers)
    )
    figures = defaultdict(list)
    for run in runs:
        for figure, value in run.items():
            figures[figure].append(value)
    print(f"| {name} | Mean | Runs |\n|---|--:|--:|")
    for figure, values in sorted(figures.items()):
        print(f"| {figure} | {np.mean(values):.1%} | {len(values)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
