"""A sweep's settings are best, tied or worse by a paired test."""

import numpy as np
import pytest

from erm_magic.core.assess.seeds import RunRows, is_worse
from erm_magic.core.metrics import METRICS, score_rows

SPLIT = "a, b, c, d = train_test_split(X, y, random_state={})\n"
MODEL = "LogisticRegression(C=C)"
SETUP = """from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
X, y = make_classification(800, weights=[0.65], random_state=0)"""
SCORE = f"{MODEL}.fit(a, c).score(b, d)"


@pytest.mark.parametrize(
    ("options", "cell"),
    [
        ("", SPLIT.format(0) + SCORE),
        ("--repeat 3", SPLIT.format(0) + SCORE),
        ("--repeat 3", SPLIT.format("seed") + SCORE),
        ("", f"cross_val_score({MODEL}, X, y)"),
        ("--repeat 6 --test s --metric accuracy", SPLIT.format("seed") + f"s = {SCORE}"),
    ],
)
def test_a_useless_setting_is_worse_and_a_like_one_ties(run, shell, options, cell):
    run(SETUP)
    ran = run(f"%%erm_experiment --out report --sweep C=1e-6,0.02,1 {options}\n{cell}")
    standings = [point.standing for point in shell.ev("report").sweep.points]
    assert [standings[0], *sorted(standings[1:])] == ["worse", "best", "tied"]
    assert "1 other may be as good as the best" in " ".join(ran.text.split())


def test_settings_on_other_rows_are_not_ranked(run, shell):
    run(f"{SETUP}\nC = 1")
    run("%%erm_experiment --out report --sweep part=0,1,2\n" + SPLIT.format("part") + SCORE)
    assert {point.standing for point in shell.ev("report").sweep.points} == {None}


@pytest.mark.parametrize("rows", ["same", "split again", "fresh"])
def test_many_seeds_do_not_make_an_equal_setting_worse(rows):
    """Both settings have the same true error, and each has its own luck with each row."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        errors, sides = rng.normal(size=(2, 2000 if rows == "fresh" else 400)), ([], [])
        for seed in range(20):
            test = rng.permutation(400)[:100] if rows == "split again" else np.arange(100)
            test = test + 100 * seed * (rows == "fresh")
            for side, own in zip(sides, errors, strict=True):
                guess = own[test] + 0.1 * rng.normal(size=100)
                scored = score_rows(METRICS["mse"], np.zeros(100), guess)
                keys = test.tobytes(), seed * (rows == "fresh"), test
                side.append(RunRows(np.array([scored.value]), 1 / 3, *keys, scored))
        wrong += is_worse(*sides, np.log(0.05), sign=-1, median=False)
    assert wrong <= 10
