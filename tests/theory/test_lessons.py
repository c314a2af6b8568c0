import base64
import io
import itertools
import json
import math
import random
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image
from scipy import optimize, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic import theory
from erm_magic.core.theory import solvers
from erm_magic.views.palette import BLUE

CALLS = {name: getattr(theory, name) for name in theory.__all__} | {
    "empirical_risk": lambda: theory.empirical_risk([1, 0, 4]),
    "random_labels": lambda: theory.random_labels(RandomForestClassifier(3)),
    "plane": lambda: theory.bias_variance("xor", family="tree", draws=3),
    "one loss": lambda: theory.empirical_risk([0]),
    "one degree": lambda: theory.degree_gap(3, noise=0),
    "no penalty": lambda: theory.ridge_path(0),
    "no steps": lambda: theory.decompose(steps=0, against="steps"),
    "no noise": lambda: theory.decompose(lambda x: 0, noise=0),
    "one model": lambda: theory.best_of(1, accuracy=1),
    "one outcome": lambda: theory.basic_inequality([[0]], n=3),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CALLS)
def test_every_lesson_is_a_card_with_a_picture_that_survives_saving(name):
    states = random.getstate(), np.random.get_state()[1].tolist(), pyplot.get_fignums()  # noqa: NPY002
    report = CALLS[name]()
    html = report._repr_mimebundle_()[0]["text/html"]
    png = base64.b64decode(re.search(r"image/png;base64,([^\"]+)", html)[1])
    assert len(Image.open(io.BytesIO(png)).getcolors()) > 10
    saved = json.dumps(report.to_dict(), allow_nan=False, sort_keys=True)
    assert str(erm.load_report(json.loads(saved))) == str(report)
    assert len(report.to_frame()) == len(report.lesson.to_rows())
    figure = Figure()
    assert report.plot(figure.add_subplot()).get_title("left")
    figure.savefig(io.BytesIO())
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), pyplot.get_fignums())  # noqa: NPY002


def test_a_small_term_does_not_fill_a_frame_that_the_risk_has_left():
    report = theory.bias_variance(n=40)
    table, ax = report.lesson.table, report.plot(Figure().add_subplot())
    worst = int(np.argmax(table["bias_squared"]))
    assert 1 < table["bias_squared"][worst] < 0.05 * table["risk"][worst]
    colours = [
        p.get_facecolor()[:3]
        for p in ax.patches
        if p.get_path().contains_point((worst - 0.01, 0.2))
    ]
    assert colours == [to_rgb(BLUE)]


def test_names_stay_text():
    report = theory.no_free_lunch({"<b>$\\oops$ 猫": KNeighborsClassifier(1)})
    assert "<b>$" not in report._repr_mimebundle_()[0]["text/html"]
    assert "<b>$\\oops$ 猫 512/1024" in str(report)


@pytest.mark.parametrize(
    "learner",
    [
        DecisionTreeClassifier(),
        LogisticRegression(),
        lambda X, y, unseen: np.random.default_rng().integers(0, 2, len(unseen)),
    ],
)
@pytest.mark.parametrize(("bits", "n"), [(2, 1), (3, 5), (4, 3)])
def test_no_learner_gets_a_free_lunch(learner, bits, n):
    lesson = theory.no_free_lunch(learner, bits=bits, n=n).lesson
    unseen = 2**bits - n
    assert lesson.curves["counts"] == tuple(2**n * math.comb(unseen, k) for k in range(unseen + 1))
    assert lesson.table["accuracy"] == (0.5,)
    assert not hasattr(learner, "classes_")


def test_the_exact_best_score_agrees_with_enumeration():
    p, n = Fraction(3, 10), 3
    mean = sum(
        max(scores) * math.prod(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in scores)
        for scores in itertools.product(range(n + 1), repeat=4)
    )
    [row] = theory.best_of(4, n=n, accuracy=0.3, draws=20_000).lesson.to_rows()
    assert row["exact"] == pytest.approx(mean / n, rel=1e-12)
    assert row["simulated"] == pytest.approx(mean / n, abs=0.005)


def test_misleading_samples_are_as_common_as_their_exact_chance_and_within_the_bounds():
    m, epsilon, risks = 30, 0.15, np.linspace(0, 0.5, 30)
    report = theory.finite_class([10, 30, 60, 150], n_models=m, epsilon=epsilon, draws=5000)
    for row in report.lesson.to_rows():
        n = row["n"]
        flawless = (1 - risks[risks > epsilon]) ** n
        flattered = stats.binom.cdf(np.ceil(n * (risks - epsilon) - 1e-9) - 1, n, risks)
        for kind, chances in (("realizable", flawless), ("uniform", flattered)):
            chance = 1 - np.prod(1 - chances)
            assert row[f"{kind}_share"] == pytest.approx(chance, abs=0.025)
            assert chance <= row[f"{kind}_bound"]
            assert row[f"{kind}_seen"] <= row[f"{kind}_slack"]


def test_the_rows_needed_are_where_each_bound_first_reaches_delta():
    needed = theory.finite_class([10]).lesson.values
    for kind in ("uniform", "realizable"):
        n = int(needed[f"{kind}_n"])
        before, at = theory.finite_class([n - 1, n], draws=1).lesson.table[f"{kind}_bound"]
        assert at <= 0.05 < before


LOSSES = st.lists(st.lists(st.integers(-3, 5), min_size=3, max_size=3), min_size=1, max_size=4)


@given(LOSSES, st.integers(1, 4), st.data())
def test_the_basic_inequality_agrees_with_going_through_every_ordered_sample(losses, n, data):
    chances = [Fraction(1, 2), Fraction(1, 3), Fraction(1, 6)]
    f = data.draw(st.integers(0, len(losses) - 1))
    risks = [sum(p * loss for p, loss in zip(chances, row, strict=True)) for row in losses]
    excess = supremum = 0
    for sample in itertools.product(range(3), repeat=n):
        empirical = [Fraction(sum(row[z] for z in sample), n) for row in losses]
        gaps = [risk - seen for risk, seen in zip(risks, empirical, strict=True)]
        chance = math.prod(chances[z] for z in sample)
        excess += chance * (risks[empirical.index(min(empirical))] - risks[f])
        supremum += chance * max(abs(g - h) for g in gaps for h in gaps)
    lesson = theory.basic_inequality(losses, probabilities=chances, n=n, comparator=f).lesson
    assert lesson.values["excess_risk"] == pytest.approx(excess, abs=1e-12)
    assert lesson.values["pairwise_supremum"] == pytest.approx(supremum, abs=1e-12)
    for row in lesson.to_rows():
        assert row["excess_risk"] == pytest.approx(row["empirical_excess"] + row["discrepancy"])
        chain = [row[k] for k in ("excess_risk", "discrepancy", "pairwise_supremum", "two_delta")]
        assert np.diff(chain).min() >= -1e-12


def test_a_loss_table_may_be_a_data_frame():
    frame = pd.DataFrame({"calm": [0, 1], "storm": [4, 1]}, index=["bold", "careful"])
    chances = pd.Series({"storm": 0.5, "calm": 0.5})
    assert theory.basic_inequality(frame, probabilities=chances) == theory.basic_inequality()


@pytest.mark.parametrize(
    ("method", "likelihood", "prior"),
    [
        ("least squares", stats.norm, None),
        ("ridge", stats.norm, stats.norm),
        ("lasso", stats.norm, stats.laplace),
        ("robust", stats.laplace, None),
    ],
)
def test_each_fit_is_the_most_probable_under_its_beliefs(method, likelihood, prior):
    curves = theory.likelihood_and_prior(degree=3, prior_scale=0.2, outliers=2).lesson.curves
    design = np.vander(curves["x"], 4, increasing=True)

    def surprise(w):
        belief = prior.logpdf(w[1:], scale=0.2).sum() if prior else 0
        return -likelihood.logpdf(curves["y"] - design @ w, scale=0.2).sum() - belief

    ours = curves[f"{method} weights"]
    assert (
        surprise(np.array(ours))
        <= optimize.minimize(surprise, ours, method="Nelder-Mead").fun + 1e-7
    )


def test_a_flat_prior_turns_the_most_probable_fit_into_the_likeliest():
    risks = theory.likelihood_and_prior(prior_scale=1000).lesson.table["risk"]
    assert risks[1:3] == pytest.approx([risks[0]] * 2, rel=1e-3)


@pytest.mark.parametrize("n", [20, 60])
def test_risk_peaks_where_features_equal_rows_and_then_falls_further_than_before(n):
    table = theory.double_descent(n=n).lesson.table
    peak = int(np.argmax(table["test"]))
    assert table["width"][peak] == n
    assert table["test"][-1] < min(table["test"][:peak]) < table["test"][0]
    assert max(table["train"][peak:]) < 1e-15 < table["train"][peak - 1]
    assert (
        theory.double_descent(n, n=n, penalty=0.1).lesson.table["test"][0] < max(table["test"]) / 3
    )


@pytest.mark.parametrize("columns", [3, 8, 20])
@pytest.mark.parametrize("penalty", [0, 0.3])
def test_wide_and_tall_fits_agree_with_the_pseudoinverse(columns, penalty):
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(8, columns)), rng.normal(size=8)
    inverse = np.linalg.pinv(design.T @ design + penalty * np.eye(columns), rcond=1e-12)
    [ours] = solvers.shortest_ridge(design[None], y[None], penalty)
    assert ours == pytest.approx(inverse @ design.T @ y)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.decompose("cosine"), "world must be one of 'sine'"),
        (lambda: theory.decompose(capacity=10**6), "degree must be a whole number from 0 to 20"),
        (lambda: theory.decompose("disc", capacity=9), "from 0 to 8"),
        (lambda: theory.decompose(n=10**4, draws=1000), "n × draws must be at most"),
        (lambda: theory.decompose(noise=math.nan), "noise must be a number"),
        (lambda: theory.decompose(penalty=1), "has no penalty"),
        (lambda: theory.decompose(family="tree", against="steps"), "against, for tree,"),
        (lambda: theory.decompose(math.sin), "np.vectorize"),
        (lambda: theory.decompose(lambda x: np.where(x > 0, x, np.nan)), "must be finite"),
        (lambda: theory.degree_gap([60]), "from 0 to 59"),
        (lambda: theory.degree_gap(itertools.count()), "from 1 to 100 values"),
        (lambda: theory.learning_curve([100_000]), "sizes × draws"),
        (lambda: theory.no_free_lunch(bits=30), "bits must be"),
        (lambda: theory.no_free_lunch(KNeighborsClassifier()), "failed on 4 rows"),
        (lambda: theory.no_free_lunch(lambda X, y, unseen: [2]), "a 0 or a 1"),
        (lambda: theory.random_labels(LinearRegression()), "Pass a classifier"),
        (lambda: theory.best_of(10**7), "n_models × draws"),
        (lambda: theory.finite_class(delta=95), "delta must"),
        (lambda: theory.basic_inequality(np.ones((2, 40)), n=40), "distinct samples"),
        (lambda: theory.basic_inequality({"a": [1], "b": [1, 2]}), "equally long rows"),
        (lambda: theory.basic_inequality(probabilities=[0.5, 0.6]), "sum to 1.1"),
        (lambda: theory.basic_inequality(sample=["fog"]), "'calm', 'storm'; got 'fog'"),
        (lambda: theory.empirical_risk([1, math.nan]), "finite numbers"),
    ],
)
def test_bad_or_explosive_requests_get_one_line(call, words):
    with pytest.raises(erm.InputError, match=words) as caught:
        call()
    assert "\n" not in str(caught.value)
