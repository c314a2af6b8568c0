"""What the cards of comparison, selection, planning and theory say."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm

X, Y = load_breast_cancer(return_X_y=True)
TREES = [DecisionTreeClassifier(max_depth=d, random_state=0).fit(X[::2], Y[::2]) for d in (1, 3)]
ROWS = np.arange(1000)
CARDS = {
    "comparison": (
        lambda: erm.compare_predictions(0 * ROWS, ROWS < 20, ROWS >= 960),
        [
            "+0.020",
            "0.003 to 0.037",
            "A is clearly better",
            "60 rows that just one gets right, A has 40 and B 20",
        ],
    ),
    "candidates": (
        lambda: erm.bound({"$a": TREES[0], "<b>$": TREES[1]}, X[1::2], Y[1::2]),
        ["<b>$", "(approximate) allowing for how alike"],
    ),
    "listed candidates": (
        lambda: erm.bound(TREES, X[1::2], Y[1::2]),
        [
            "2 × DecisionTreeClassifier",
            "max_depth=1",
            "(exact if the model never saw these rows), or",
        ],
    ),
    "search with a clear winner": (
        lambda: erm.bound(GridSearchCV(TREES[0], {"min_samples_leaf": [1, 400]}).fit(X, Y)),
        ["hardly inflates best_score_", "clearly ahead of the other settings"],
    ),
    "search": (
        lambda: erm.bound(GridSearchCV(TREES[0], {"max_depth": [1, 2]}, cv=KFold()).fit(X, Y)),
        ["inflates best_score_", "max_depth=2", "fold models", "(exact)"],
    ),
    "plan": (lambda: erm.plan(risk=0.05, target=0.07), ["961", "3,745 rows", "54 errors"]),
    "finite class": (
        lambda: erm.bound_class(n=1000, errors=100, n_models=1000),
        ["0.1417", "0.1704", "0.0704", "costs at most 0.1456"],
    ),
    "huge class": (lambda: erm.bound_class(n=100, risk=0, n_models=10**400), ["Get more rows"]),
    "vc": (lambda: erm.bound_class(n=100, errors=30, vc_dim=20), ["vacuous", "textbook"]),
    "rademacher": (lambda: erm.bound_rademacher(np.eye(900, 3), loss_range=(0, 1)), ["Rademacher"]),
    "certificate": (lambda: erm.certify(TREES[0], X[::2], Y[::2]), ["a fifth (57 rows)"]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("make", "phrases"), CARDS.values(), ids=CARDS)
def test_the_card_says_it_saves_and_plots(make, phrases):
    report = make()
    text = " ".join(repr(report).split())
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert erm.load_report(report.to_dict()) == report
    assert len(report.to_frame())
    figure = Figure()
    assert report.plot(figure.add_subplot()).has_data()
    figure.draw_without_rendering()
