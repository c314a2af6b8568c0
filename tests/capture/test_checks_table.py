"""What every entry in the table of checks must keep to."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import erm_magic as erm
from erm_magic.core.assess import assess
from erm_magic.core.findings import CHECKS
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import METRICS, score_rows
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.rows import sample_of
from erm_magic.core.records.scores import UNKNOWN, Counts, CrossValidation, Folds, Holdout, Usage
from erm_magic.core.results.evaluation import Finding

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
y = (X[:, 0] + rng.normal(0, 0.6, 600) > 0).astype(int)
ACCURACY = METRICS["accuracy"]
HELD_OUT = Holdout(
    UNKNOWN,
    sample_of(X[400:], y[400:]),
    score_rows(ACCURACY, y[400:], X[400:, 0] > 0),
    Fit(sample_of(X[:400], y[:400])),
)
TESTS = np.split(np.arange(600), 3)
FOLDS = Folds(600, (200,) * 3, 0.5, sample_of(X, y), TESTS, (np.arange(200, 600), TESTS[0]), y)
FOLDED = CrossValidation(UNKNOWN, FOLDS, ACCURACY, np.array([0.82, 0.8, 0.83]))
CLEAN = {
    "held out": HELD_OUT,
    "no fit": replace(HELD_OUT, fit=None, sample=sample_of(None, y[400:])),
    "counts": replace(HELD_OUT, outcome=Counts(ACCURACY, 160, 200)),
    "folds": FOLDED,
    "folds without rows": replace(FOLDED, folds=Folds(0, (), 0.5)),
    "loop": replace(FOLDED, folds=replace(FOLDS, sample=None), turns=[HELD_OUT] * 3),
}
MANUAL = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.code)
def test_a_check_is_documented_and_silent_on_every_kind_of_clean_record(check):
    assert re.search(rf"^\| `{check.code}` \|", MANUAL, re.MULTILINE)
    for record in CLEAN.values():
        result = assess(record).evaluations[0] if check.reads == "result" else None
        assert not list(check.run(Inspection(record, Usage(), result)))


@pytest.mark.parametrize("check", [c for c in CHECKS if c.reads == "rows"], ids=lambda c: c.code)
def test_a_finding_has_the_effect_on_the_interval_that_its_check_declares(check):
    def interval(severity):
        known = (Finding(check.code, severity, "Known."),)
        return erm.bound_predictions(y, X[:, 0] > 0, findings=known).evaluations[0].interval

    assert interval("invalid") is None
    voids = check.code == "overlap"  # As a warning it means near copies.
    voids |= any(other.voids_proof for other in CHECKS if other.code == check.code)
    assert interval("warning").guarantee == ("approximate" if voids else "proved")
