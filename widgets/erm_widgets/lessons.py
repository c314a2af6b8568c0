"""The lessons that suit a slider: each with its controls, its introduction and its words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from erm_magic.core.api.lessons.linear import double_descent, likelihood_and_prior
from erm_magic.core.api.lessons.selection import best_of, finite_class
from erm_magic.core.api.lessons.tables import basic_inequality
from erm_magic.core.results.report import Report
from erm_widgets.controls import Knob
from erm_widgets.explorer import State

HINTS = {
    "n": "The number of rows to learn from",
    "noise": "The standard deviation of the noise on each row",
    "penalty": "How much large weights are punished",
    "steps": "Where the optimizer stops. At 'exact' it runs to the end",
    "degree": "The highest power of x: more is more flexible",
    "depth": "The cuts from root to leaf: more is more flexible",
    "neighbours": "The rows that are averaged: fewer is more flexible",
    "features": "The random waves that are added up: more is more flexible",
}
EXAMPLE_MEANINGS = {"careful": "the example's best predictor, which always loses 1"}
EXAMPLE_LOSSES = (
    "Two predictors face calm or storm, each with chance ½. “Bold” loses 0 in calm and 4 in a "
    "storm, a risk of 2. “Careful” always loses 1, so it is better, yet a calm sample favours "
    "“bold”. Drag the sample size to see that mistake become rare."
)


@dataclass(frozen=True)
class View:
    """A lesson, the settings that it opens with, and the sliders for some of them."""

    run: Callable[..., Report]
    title: str
    text: str
    start: State
    knobs: Mapping[str, Knob]
    meanings: Mapping[str, str]


def _rows(*sizes: int, label: str = "sample size") -> Knob:
    return Knob(label, sizes, plays=True)


_NOISE = Knob("noise", (0.05, 0.1, 0.2, 0.3, 0.4, 0.5), hint=HINTS["noise"])
LESSONS = {
    "double descent": View(
        lambda **settings: double_descent(draws=12, **settings),
        "Can a model be so large that it stops overfitting?",
        "A linear model gets more and more random features. Drag the sample size to move the "
        "peak, and add a penalty to flatten it.",
        {"n": 40, "noise": 0.2, "penalty": 0.0, "seed": 0},
        {
            "n": _rows(10, 15, 20, 30, 40, 60, 80),
            "noise": _NOISE,
            "penalty": Knob(
                "penalty", (0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0), hint=HINTS["penalty"]
            ),
        },
        {
            "median risk": "a typical sample's error on new rows",
            "training": "the error on the rows that were fitted",
            "p = n": "as many features as rows: just enough to fit them all",
        },
    ),
    "likelihood and prior": View(
        lambda capacity, **settings: likelihood_and_prior(degree=capacity, **settings),
        "What does a loss or a penalty assume?",
        "Four beliefs about the noise and the weights give four fits to one sample. Add outliers "
        "to see which fit ignores them, and lower the prior scale to shrink the weights.",
        {"capacity": 5, "n": 40, "noise": 0.2, "outliers": 0, "prior_scale": 1.0, "seed": 0},
        {
            "capacity": Knob("degree", range(1, 16), hint=HINTS["degree"]),
            "n": _rows(20, 30, 40, 60, 100, 200, 400),
            "noise": _NOISE,
            "outliers": Knob("outliers", range(9), hint="Rows that are pushed far upward"),
            "prior_scale": Knob("prior scale", (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1e3)),
        },
        {
            "Bayes": "the truth, which is the best possible predictor",
            "likelihood": "a belief about the noise, which sets the loss",
            "prior": "a belief about the weights, which sets the penalty",
            "prior scale": "how large the weights are expected to be",
            "risk": "the squared error on new rows, without outliers",
        },
    ),
    "best of many": View(
        lambda **settings: best_of((1, 3, 10, 30, 100, 300, 1000), draws=400, **settings),
        "Why does the winner's score flatter it?",
        "All these models are equally good, so the best score is only the luckiest. Drag the "
        "validation rows to see how many it takes to make luck small.",
        {"n": 200, "seed": 0},
        {"n": _rows(50, 100, 200, 500, 1000, 2000, 5000, 10_000, label="validation rows")},
        {
            "true accuracy": "what every model scores on endless new rows",
            "exact mean": "the winner's score on average, by formula",
            "simulated": "the same, over 400 contests",
        },
    ),
    "finite class": View(
        lambda **settings: finite_class(draws=100, **settings),
        "How many rows does it take to trust the best of many rules?",
        "A sample misleads if some rule looks better on it than it is, by more than ε. Divide "
        "the rules by ten, and then double ε: which saves more rows?",
        {"n_models": 1000, "epsilon": 0.1, "seed": 0},
        {
            "n_models": Knob("rules", (3, 10, 30, 100, 300, 1000, 2000)),
            "epsilon": Knob("tolerance ε", (0.02, 0.05, 0.1, 0.15, 0.2, 0.3)),
        },
        {
            "risk": "a rule's error rate on new rows",
            "empirical risk": "its error rate on the sample",
            "uniform": "a promise about every rule at once",
            "realizable": "a promise only about rules with no error on the sample",
            "slack": "the ε that a bound can promise",
        },
    ),
    "basic inequality": View(
        basic_inequality,
        "How much can picking the sample's best predictor cost?",
        "The minimizer is the predictor with the lowest loss on the sample. Drag the sample size "
        "to see what trusting it costs.",
        {"n": 4, "losses": None},
        {"n": _rows(1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)},
        {
            "minimizer": "the predictor that loses least on the sample",
            "empirical excess": "its loss above the best one's, on the sample",
            "discrepancy": "how far the sample misjudges that difference",
            "excess risk": "its true loss above the best one's",
            "pairwise supremum": "the largest discrepancy of any two predictors",
            "Δ": "the largest gap between a true loss and the sample's",
        },
    ),
}
