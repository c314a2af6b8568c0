"""A long loop is read in part, and must give the card that reading all of it gives."""

import pytest

LOOPS = {
    "leave-one-out": "for i, j in LeaveOneOut().split(X[:130]):\n"
    "    GaussianNB().fit(X[i], y[i]).score(X[j], y[j])",
    "folds within settings": "for k in range(1, 9):\n"
    "    for i, j in KFold(12).split(X):\n"
    "        m = KNeighborsClassifier(k).fit(X[i], y[i]); m.score(X[i], y[i])\n"
    "        accuracy_score(y[j], m.predict(X[j]))",
    "models within seeds": "for seed in range(60):\n"
    "    a, b, c, d = train_test_split(R, r, random_state=seed)\n"
    "    for m in (Ridge(), Ridge(50), Lasso()):\n"
    "        p = m.fit(a, c).predict(b); mean_absolute_error(d, p); r2_score(d, p)",
    "seeds within sets of columns": "for columns in ([0, 1], [2, 3], [1, 4]):\n"
    "    for seed in range(40):\n"
    "        a, b, c, d = train_test_split(R[:, columns], r, random_state=seed)\n"
    "        Ridge().fit(a, c).score(b, d)",
    "windows within sets of columns": "for columns in ([0, 1], [2, 3]):\n"
    "    for end in range(100, 290, 2):\n"
    "        m = Ridge().fit(R[:end, columns], r[:end])\n"
    "        mean_absolute_error(r[end : end + 2], m.predict(R[end : end + 2, columns]))",
    "best of many seeds": "best = 0\nfor seed in range(120):\n"
    "    a, b, c, d = train_test_split(R, r, random_state=seed); s = StandardScaler().fit(a)\n"
    "    best = max(best, Ridge().fit(s.transform(a), c).score(s.transform(b), d))\nbest",
    "two sets of columns in each fold": "for i, j in KFold(40).split(X):\n"
    "    for k in (0, 3): GaussianNB().fit(X[i, k : k + 3], y[i]).score(X[j, k : k + 3], y[j])",
    "a model for each of many tables": "for seed in range(70):\n"
    "    A, a = make_regression(60, 2, noise=9, random_state=seed)\n"
    "    Ridge().fit(A[:40], a[:40]).score(A[40:], a[40:])",
    "a root in each fold": "s = []\nfor i, j in KFold(60).split(R):\n"
    "    s.append(mean_squared_error(r[j], Ridge().fit(R[i], r[i]).predict(R[j])) ** 0.5)",
    "predictions scored at the end": "p = []\nfor i, j in LeaveOneOut().split(X[:130]):\n"
    "    p += list(GaussianNB().fit(X[i], y[i]).predict(X[j]))\naccuracy_score(y[:130], p)",
}


def results(report):
    named = ("model", "kind", "metric", "n", "folds", "candidates")
    return sorted(
        ([e[key] for key in named], e["value"], e["interval"]["low"] if e["interval"] else 0)
        for e in report["evaluations"]
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LOOPS)
def test_loop_that_is_read_in_part_gets_the_card_of_one_read_in_full(name, watch, run, monkeypatch):
    (brief,) = watch(LOOPS[name]).reports
    run("%reload_ext erm_magic\n%erm_watch on")
    monkeypatch.setattr("erm_magic.capture.backlog.LONG_LOOP", 10**6)
    (full,) = watch(LOOPS[name]).reports
    for ours, whole in zip(results(brief), results(full), strict=True):
        assert ours[:2] == (whole[0], pytest.approx(whole[1], rel=1e-12))
        assert ours[2] == pytest.approx(whole[2], rel=1e-3)  # Unread fits are of about one size.


def test_most_fits_of_a_long_loop_are_not_read_but_the_last_one_is(watch, monkeypatch):
    from erm_magic.capture.models import Models

    read, fitted = [], Models.fitted
    monkeypatch.setattr(Models, "fitted", lambda *given: read.append(fitted(*given)))
    watch("for c in range(1, 400): m = Ridge(c).fit(Ra, ra); m.score(Rb, rb)")
    assert len(read) < 100
    assert watch("mean_absolute_error(rb, m.predict(Rb))").reports[0]["evaluations"][0]["fit_known"]


HEADS = {
    "folds": "for i, j in KFold(64).split(D):\n    a, b, c, d, k = D[i], D[j], t[i], t[j], 5",
    "settings": "a, b, c, d = train_test_split(D, t, random_state=0)\nfor k in range(1, 75):",
}
SCORES = {
    "rmse": ("R, r", "Ridge", "np.sqrt(mean_squared_error(d, m.predict(b)))", min),
    "error_rate": ("X, y", "KNeighborsClassifier", "1 - m.score(b, d)", min),
    "accuracy": ("X, y", "KNeighborsClassifier", "1 - zero_one_loss(d, m.predict(b))", max),
    "mae": ("R, r", "Ridge", "np.abs(d - m.predict(b)).mean()", min),
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("metric", SCORES)
def test_a_long_loop_shows_only_what_the_user_made_of_each_score(head, metric, watch, shell):
    data, model, score, best = SCORES[metric]
    body = f"    m = {model}(k).fit(a, c)\n    s.append({score})"
    (report,) = watch(f"D, t, s = {data}, []\n{HEADS[head]}\n{body}").reports
    values, scores = [e["value"] for e in report["evaluations"]], shell.ev("s")
    assert {e["metric"] for e in report["evaluations"]} == {metric}
    assert best(values) == pytest.approx(sum(scores) / 64 if head == "folds" else best(scores))


def test_a_score_by_hand_beside_a_counted_one_is_not_ranked_on_some_of_its_turns(watch):
    ran = watch("""
s = []
for c in range(90):
    p = Ridge(c).fit(Ra, ra).predict(Rb)
    r2_score(rb, p)
    s.append(np.abs(rb - p).mean())""")
    assert {(e["metric"], e["candidates"]) for e in ran.reports[0]["evaluations"]} == {("r2", 90)}
