"""Folds are read as they ran, and get the same interval however they were asked for."""

import numpy as np
import pytest
from scipy import stats


def only(ran):
    (evaluation,) = ran.reports[0]["evaluations"]
    return evaluation


@pytest.mark.parametrize(
    ("cv", "ratio"),
    [
        ("RepeatedKFold(n_splits=4, n_repeats=3, random_state=0).split(R)", 1 / 3),
        ("ShuffleSplit(12, train_size=0.1, test_size=0.3, random_state=0)", 3),
        ("[(np.arange(i, i + 50), np.arange(200, 300)) for i in (0, 50, 100)]", 2),
        ("Halves()", 1),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        "s = cross_val_score(Ridge(), R, r, cv=cv, scoring=lambda m, X, y: np.std(m.predict(X)))",
        "g = GridSearchCV(Ridge(), {'alpha': [1]}, cv=cv, scoring=lambda m, X, y: m.coef_[0])\n"
        "g.fit(R, r)\n"
        "s = np.array([g.cv_results_[f'split{i}_test_score'][0] for i in range(g.n_splits_)])",
    ],
    ids=["scores", "search"],
)
def test_the_interval_is_nadeau_and_bengios_for_the_folds_that_ran(watch, shell, call, cv, ratio):
    watch("""class Halves:
    def get_n_splits(self, *_, **__):
        return 2
    def split(self, X, y=None, groups=None):
        yield np.arange(150), np.arange(150, 300)
        yield np.arange(150, 300), np.arange(150)""")
    interval = only(watch(f"cv = {cv}\n{call}"))["interval"]
    s = shell.ev("s")
    error = s.std(ddof=1) * np.sqrt(1 / len(s) + ratio)
    assert interval["low"] == pytest.approx(stats.t.interval(0.95, len(s) - 1, s.mean(), error)[0])


def test_a_halving_search_is_on_its_last_rounds_rows(watch, shell):
    ran = watch("""from sklearn.experimental import enable_halving_search_cv
from sklearn.model_selection import HalvingGridSearchCV
tree, grid = DecisionTreeClassifier(), {"max_depth": [1, 2, 3, 4]}
s = HalvingGridSearchCV(tree, grid, min_resources=30, random_state=0).fit(X, y)""")
    assert (only(ran)["n"], only(ran)["candidates"]) == (90, sum(shell.ev("s.n_candidates_")))


def test_predictions_left_out_one_at_a_time_get_an_interval(watch):
    ran = watch("f1_score(y[:70], cross_val_predict(SVC(), X[:70], y[:70], cv=LeaveOneOut()))")
    assert only(ran)["interval"]["low"] < ran.value == only(ran)["value"]


def test_one_split_and_a_search_without_a_refit_show_their_scores(watch, shell):
    ran = watch("cross_val_score(SVC(), X, y, cv=ShuffleSplit(1, random_state=0))[0]")
    assert only(ran)["value"] == ran.value
    assert "failed" not in ran.text
    ran = watch(
        "s = GridSearchCV(SVC(), {'C': [1, 9]}, scoring=['f1', 'r2'], refit=False).fit(X, y)"
    )
    assert only(ran)["value"] == pytest.approx(shell.ev("s.cv_results_['mean_test_f1'].max()"))


@pytest.mark.parametrize(
    "call",
    [
        "cross_val_score(m, X, rare)",
        "GridSearchCV(m, {'C': [0.5, 1]}).fit(X, rare)",
        "[m.fit(X[a], rare[a]).score(X[b], rare[b]) for a, b in StratifiedKFold().split(X, rare)]",
    ],
)
def test_folds_get_the_baseline_that_a_dummy_scores(watch, shell, call):
    ran = watch(f"m, rare = SVC(), np.arange(400) % 13 == 0\n{call};")
    dummy = "cross_val_score(__import__('sklearn.dummy').dummy.DummyClassifier(), X, rare).mean()"
    assert only(ran)["baseline"]["value"] == pytest.approx(shell.ev(dummy))
    assert "no-better-than-baseline" in {f["code"] for f in ran.reports[0]["findings"]}
    assert only(watch(call.replace("rare", "y") + ";"))["baseline"]["beaten"]


def test_a_search_with_weights_or_divided_groups_proves_nothing(watch):
    search = "GridSearchCV(BernoulliNB(), {'alpha': [1, 2]}, cv=KFold(), scoring=brier)"
    watch("brier = 'neg_brier_score'")
    bounds = [
        watch(f"{search}.fit(X, y, {extra});").reports[0].get("selection", {}).get("fold_bound")
        for extra in ("", "sample_weight=1 + y", "groups=np.arange(400) % 9")
    ]
    assert [bound and bound["guarantee"] for bound in bounds] == ["proved", "approximate", None]


def test_intervals_after_a_split_by_group_hold_the_truth(watch):
    """Twelve copies of each of 150 people, whose true accuracy is 0.75 for any sensible cut."""
    cell = """
rng = np.random.default_rng({seed})
people, sign = np.repeat(np.arange(150), 12), rng.choice([-1, 1], 150)
A = sign[people, None] + rng.normal(0, 0.01, (1800, 2))
a = ((sign > 0) ^ (rng.random(150) < 0.25))[people]
i, j = next(GroupShuffleSplit(1, test_size=0.5, random_state=0).split(A, a, people))
GaussianNB().fit(A[i], a[i]).score(A[j], a[j])"""
    intervals = [only(watch(cell.format(seed=seed)))["interval"] for seed in range(40)]
    assert sum(i["low"] <= 0.75 <= i["high"] for i in intervals) >= 37
    assert {i["guarantee"] for i in intervals} == {"approximate"}


@pytest.mark.filterwarnings("ignore")
def test_refits_keep_the_splitters_groups_and_give_no_advice_on_voided_rows(watch):
    data = """people = np.arange(400) // 4
A, a = X[people] + np.random.default_rng(0).normal(0, 0.01, X.shape), people % 2
i, j = next(GroupShuffleSplit(1, test_size=0.25, random_state=0).split(A, a, people))"""
    header = "%%erm_experiment --curve --n-jobs 1\n"
    ran = watch(f"{header}{data}\nKNeighborsClassifier(1).fit(A[i], a[i]).score(A[j], a[j])")
    assert np.mean(ran.reports[0]["curve"]["test_scores"][-1]) < 0.7
    ran = watch(f"{header}S = SelectKBest(k=2).fit_transform(X, y)\ncross_val_score(SVC(), S, y)")
    assert "curve" not in ran.reports[0]
    assert "Nothing was refitted" in ran.text


def test_a_clear_lead_on_sorted_folds_is_not_said_to_be_luck(watch):
    watch("A, a = load_iris(return_X_y=True)")
    (report,) = watch("cross_val_score(GaussianNB(), A, a, cv=KFold(5))").reports
    (found,) = report["evaluations"]
    assert found["interval"]["low"] > found["baseline"]["value"]
    assert found["baseline"]["beaten"]


def test_an_unstable_learner_far_behind_is_worse_on_three_folds(watch):
    (report,) = watch("""A, a = load_digits(return_X_y=True)
for model in (KNeighborsClassifier(), SVC(gamma="auto")):
    print(cross_val_score(model, A, a, cv=3))""").reports
    best, other = sorted(report["evaluations"], key=lambda e: -e["value"])
    assert other["unstable"]
    assert other["interval"]["high"] < best["interval"]["low"]
    assert other["standing"] == "worse"
