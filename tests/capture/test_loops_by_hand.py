"""Small folds share few values, so a loop's numbers meet other metrics by chance."""

import numpy as np
import pytest

ROWS = {
    "folds": ("for i, j in KFold(20, shuffle=True, random_state=3).split(X[:120]):", "i", "j"),
    "own folds": (
        "order = np.random.default_rng(0).permutation(120)\n"
        "for j in np.split(order, 10):\n    i = np.setdiff1d(order, j)",
        "i",
        "j",
    ),
    "windows": ("for end in range(50, 150, 10):", ":end", "end : end + 10"),
}
SCORES = {
    "np.mean(p != T)": "error_rate",
    "100 * np.sum(T == p) / len(p)": "accuracy",
    "1 - accuracy_score(T, p)": "error_rate",
    "np.mean(p)": None,
    "p.mean() - T.mean()": None,
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("rows", ROWS)
def test_a_loop_shows_the_mean_of_the_users_scores_or_nothing(rows, score, named, watch, shell):
    head, train, test = ROWS[rows]
    ran = watch(f"""
t, s = y[:150], []
{head}
    y_test = t[{test}]
    p = KNeighborsClassifier(3).fit(X[{train}], t[{train}]).predict(X[{test}])
    s.append({score.replace("T", "y_test" if named else f"t[{test}]")})
print(np.mean(s))""")
    shown = [(e["metric"], e["kind"], e["value"]) for r in ran.reports for e in r["evaluations"]]
    mean = np.mean(shell.ev("s")) / (100 if "100" in score else 1)
    assert shown == ([(SCORES[score], "cv", pytest.approx(mean))] if SCORES[score] else [])


@pytest.mark.parametrize(("beside", "others"), [("", []), ("f1_score(y[j], p)", ["f1"])])
def test_a_recall_by_hand_is_found_though_some_folds_equal_other_metrics(beside, others, watch):
    ran = watch(f"""
recalls = []
for i, j in KFold(10).split(X[:300]):
    p = KNeighborsClassifier(3).fit(X[i], y[i]).predict(X[j])
    recalls.append(((p == 1) & (y[j] == 1)).sum() / (y[j] == 1).sum())
    {beside}""")
    assert {e["metric"] for e in ran.reports[0]["evaluations"]} == {"recall", *others}


@pytest.mark.parametrize(
    ("source", "metrics"),
    [
        ("np.mean((y_pred == 0) & (y_test == 1))", []),
        ("np.mean((y_pred == 0) & (y_test == 1) | (y_pred == 1) & (y_test == 0))", ["error_rate"]),
        ("accuracy_score(y_test, y_pred) - np.mean(y_test) * 1.6", ["accuracy"]),
        ("1 - accuracy_score(y_test, y_pred)", ["error_rate"]),
    ],
)
def test_another_statistic_that_equals_the_error_rate_is_not_named_so(source, metrics, watch):
    watch("y_test, y_pred = np.repeat([1, 1, 0], [16, 4, 20]), np.repeat([1, 0, 0], [16, 4, 20])")
    ran = watch(source)
    assert [e["metric"] for report in ran.reports for e in report["evaluations"]] == metrics
