import re
import sys

import pytest
from IPython.utils.capture import capture_output

import erm_magic as erm


def test_the_summary_ranks_models_from_several_cells(watch):
    watch("DecisionTreeClassifier(max_depth=1).fit(Xa[:, 5:], ya).score(Xb[:, 5:], yb)")
    watch("KNeighborsClassifier().fit(Xa, ya).score(Xb, yb)")
    watch("KNeighborsClassifier(7).fit(Xa, ya).score(Xb, yb)")
    summary = watch("%erm_watch report").value
    assert [e.candidates for e in summary.evaluations] == [3, 3, 3]
    assert [e.standing for e in summary.evaluations] == ["best", "worse", "tied"]


def test_a_finding_closes_when_the_model_is_scored_again_without_it(watch):
    watch("GaussianNB().fit(X, y).score(Xb, yb)")
    assert "overlap" in {f.code for f in watch("%erm_watch report").value.findings}
    watch("GaussianNB().fit(Xa, ya).score(Xb, yb)")
    assert "overlap" not in {f.code for f in watch("%erm_watch report").value.findings}


def test_reuse_is_a_warning_until_fresh_rows_follow(watch):
    def severity(ran):
        findings = ran.reports[0]["findings"] if ran.reports else ran.value.to_dict()["findings"]
        return next(f["severity"] for f in findings if f["code"] == "test-reuse")

    loop = "[KNeighborsClassifier(k).fit(Xa, ya).score(Xb[:60], yb[:60]) for k in range(1, 40)];"
    assert severity(watch(loop)) == "warning"
    watch("KNeighborsClassifier().fit(Xa, ya).score(Xb[60:], yb[60:])")
    assert severity(watch("%erm_watch report")) == "note"


def test_choosing_on_validation_rows_is_not_scolded(watch):
    watch("Xf, Xv, yf, yv = train_test_split(Xa, ya, random_state=0)")
    ran = watch("[KNeighborsClassifier(k).fit(Xf, yf).score(Xv, yv) for k in range(1, 40)];")
    assert {f["severity"] for f in ran.reports[0]["findings"]} == {"note"}


def test_a_finding_names_the_cell_where_it_arose(watch):
    leaky = watch("Z = StandardScaler().fit_transform(X)").result.execution_count
    ran = watch("GaussianNB().fit(Z[:300], y[:300]).score(Z[300:], y[300:])")
    leak = next(f for f in ran.reports[0]["findings"] if f["code"] == "preprocessing-leak")
    assert (leak["cell"], leak["count"]) == (leaky, 100)


def test_a_slow_training_score_is_sampled_and_says_so(watch, monkeypatch, shell):
    monkeypatch.setattr("erm_magic.capture.training_score._MOST_ROWS", 250)
    ran = watch("m = KNeighborsClassifier().fit(Xa, ya); m.score(Xb, yb)")
    assert "from 250 of the 300 training rows" in ran.text
    assert abs(ran.reports[0]["evaluations"][0]["train_value"] - shell.ev("m.score(Xa, ya)")) < 0.03


def test_a_bound_asked_for_by_name_allows_for_the_models_that_were_watched(watch):
    watch("a, b = GaussianNB().fit(Xa, ya), SVC().fit(Xa, ya); a.score(Xb, yb)")
    assert watch("%erm_bound a Xb yb").value.evaluations[0].candidates == 1
    (second,) = watch("%erm_bound b Xb yb").value.evaluations
    assert (second.candidates, second.interval.guarantee) == (2, "approximate")
    assert watch("b.score(Xb, yb)").reports[0]["evaluations"][0]["candidates"] == 2


def test_a_bound_asked_for_by_name_knows_of_a_leak_that_was_watched(watch):
    watch("m = GaussianNB().fit(X, y); guess = m.predict(Xb)")
    for line in ("m Xb yb", "yb guess", "m Xb yb --vs m", "yb guess --vs yb"):
        report = watch(f"%erm_bound {line}").value
        assert report.evaluations[0].interval is None
        assert "overlap" in {finding.code for finding in report.findings}


def test_a_leak_closes_when_a_pipeline_mends_it(watch):
    split = "A, B, a, b = train_test_split({}, y, random_state=3)\n"
    watch(split.format("SelectKBest(k=2).fit_transform(X, y)") + "SVC().fit(A, a).score(B, b)")
    watch(split.format("X") + "make_pipeline(SelectKBest(k=2), SVC()).fit(A, a).score(B, b)")
    assert "preprocessing-leak" not in {f.code for f in watch("%erm_watch report").value.findings}


def test_the_summary_crowns_no_leaky_run(watch):
    watch("m = LogisticRegression().fit(Xa, ya); p = m.predict_proba(Xb)[:, 1]")
    watch("cut = max(p, key=lambda c: np.sum((p >= c) == yb)); accuracy_score(yb, p >= cut)")
    watch("m.score(Xb, yb), GaussianNB().fit(Xa, ya).score(Xb, yb)")
    summary = watch("%erm_watch report").value
    best, _, leaky = summary.evaluations
    assert leaky.value > best.value
    assert (leaky.standing, leaky.spoiled_by, best.standing) == (None, "selection-leak", "best")
    assert summary.summary.results == (0,)
    assert "spoiled, and so not ranked" in opened(summary)


def opened(report):
    return str(report).partition("▸")[0]


def summary_of(watch):
    return watch("%erm_watch report").value


def test_models_scored_in_other_metrics_are_compared_in_one(watch, shell):
    watch("for m in KNeighborsRegressor(), DecisionTreeRegressor(): m.fit(Ra, ra).score(Rb, rb)")
    watch("ridge = Ridge().fit(Ra, ra); root_mean_squared_error(rb, ridge.predict(Rb))")
    summary = summary_of(watch)
    best = summary.evaluations[0]
    assert [e.metric for e in summary.evaluations] == ["r2"] * 3
    assert (best.model, best.standing, best.scored_as) == ("Ridge", "best", "rmse")
    assert best.value == pytest.approx(shell.ev("ridge.score(Rb, rb)"))
    assert best.train_value == pytest.approx(shell.ev("ridge.score(Ra, ra)"))
    assert re.search(
        r"^Ridge has R² 0\.9\d* \(approximate 95% interval .* to .*\) on 75 held-out rows, "
        r"allowing for 3 models tried\.$",
        opened(summary),
        re.MULTILINE,
    )
    assert "recomputed from the predictions that you scored in RMSE" in opened(summary)


@pytest.mark.parametrize("labels", ["y", "np.array(['no', 'yes'])[y]"])
def test_probabilities_are_compared_with_classes(watch, shell, labels):
    watch(f"A, B, a, b = train_test_split(X, {labels}, random_state=4)")
    watch("m = GaussianNB().fit(A, a); roc_auc_score(b, m.predict_proba(B)[:, 1])")
    watch("SVC().fit(A, a).score(B, b)")
    found = {e.model: e for e in summary_of(watch).evaluations}
    assert {e.metric for e in found.values()} == {"accuracy"}
    assert found["GaussianNB"].value == shell.ev("m.score(B, b)")


def test_a_model_scored_in_several_metrics_is_listed_once(watch):
    watch("m = GaussianNB().fit(Xa, ya); m.score(Xb, yb), f1_score(yb, m.predict(Xb))")
    watch("log_loss(yb, m.predict_proba(Xb))")
    assert [e.metric for e in summary_of(watch).evaluations] == ["accuracy"]


def test_a_model_that_cannot_be_compared_is_listed_apart(watch):
    watch(
        "GaussianNB().fit(Xa, ya).score(Xb, yb), KNeighborsClassifier().fit(Xa, ya).score(Xb, yb)"
    )
    watch("roc_auc_score(yb, SVC().fit(Xa, ya).decision_function(Xb))")
    summary = summary_of(watch)
    assert (summary.evaluations[-1].model, summary.evaluations[-1].standing) == ("SVC", None)
    assert "not compared" in opened(summary)


def test_cross_validations_are_compared_in_one_metric(watch, shell):
    watch("cross_val_score(KNeighborsRegressor(), R, r)")
    watch("cross_val_score(Ridge(), R, r, scoring='neg_mean_absolute_error')")
    watch("GridSearchCV(DecisionTreeRegressor(random_state=0), {'max_depth': [1, 2]}).fit(R, r);")
    summary = summary_of(watch)
    best, *others = summary.evaluations
    if sys.version_info < (3, 12):  # The folds' predictions are not heard there.
        assert [(e.metric, e.standing) for e in others if e.model == "Ridge"] == [("mae", None)]
        assert "not compared" in opened(summary)
        return
    assert (best.model, best.metric, len(others)) == ("Ridge", "r2", 2)
    assert best.value == pytest.approx(shell.ev("cross_val_score(Ridge(), R, r).mean()"))


def test_the_summary_allows_for_the_models_that_were_declared(watch):
    asked = watch("m = GaussianNB().fit(Xa, ya)\n%erm_bound m Xb yb --models 200").value
    assert summary_of(watch).evaluations[0].interval == asked.evaluations[0].interval


def test_a_sweep_is_one_entry(watch):
    watch("GaussianNB().fit(Xa, ya).score(Xb, yb)")
    ran = watch(
        "%%erm_experiment --sweep k=1,5,9\nKNeighborsClassifier(k).fit(Xa, ya).score(Xb, yb)"
    )
    best = next(p for p in ran.reports[0]["sweep"]["points"] if p["best"])
    summary = summary_of(watch)
    (entry,) = (e for e in summary.evaluations if e.sweep_of)
    assert (entry.label, entry.value) == (f"k={best['settings'][0]}", best["test"]["center"])
    assert (len(summary.evaluations), entry.sweep_of, entry.candidates) == (2, 3, 4)


def test_a_sweep_over_many_splits_leaves_the_comparison_alone(watch):
    watch("for m in Ridge(), DecisionTreeRegressor(max_depth=2): m.fit(Ra, ra).score(Rb, rb)")
    watch(
        "%%erm_experiment --sweep k=1,5 --repeat 3\n"
        "A, B, a, b = train_test_split(Ra, ra, random_state=seed)\n"
        "KNeighborsRegressor(k).fit(A, a).score(B, b)"
    )
    summary = summary_of(watch)
    assert [e.standing for e in summary.evaluations] == ["best", "worse"]
    assert [(s.setting, s.runs) for s in summary.summary.sweeps] == [("k=5", 3)]
    assert erm.load_report(summary.to_dict()) == summary


def test_a_loop_takes_one_row(watch):
    watch("[KNeighborsClassifier(k).fit(Xa, ya).score(Xb, yb) for k in range(1, 12)];")
    watch("GaussianNB().fit(Xa, ya).score(Xb, yb)")
    summary = summary_of(watch)
    assert len(summary.evaluations) == 12
    assert re.search(r"KNeighborsClassifier\(.*n_neighbors.*\), best of 11", opened(summary))
    assert "GaussianNB" in opened(summary)


def test_a_finding_stays_open_when_the_same_name_passes_on_other_rows(watch):
    watch("GaussianNB().fit(X, y).score(Xb, yb)")
    watch("GaussianNB().fit(Ra, ra > 0).score(Rb, rb > 0)")
    summary = summary_of(watch)
    assert "overlap" in {f.code for f in summary.findings}
    assert "Nothing to report yet" in opened(summary)


def test_a_cell_that_is_run_again_replaces_its_runs_which_still_count(watch, shell):
    def edit(source):
        with capture_output() as captured:
            shell.run_cell(source, store_history=True, cell_id="a")
        return captured.outputs[0].data["text/plain"]

    assert edit("GaussianNB().fit(X, y).score(Xb, yb)").startswith("✕ Leak: ")
    # The card that gave the cause is gone, so the new one gives it again.
    assert edit("SVC().fit(X, y).score(Xb, yb)").startswith("✕ Leak: ")
    edit("KNeighborsClassifier().fit(Xa, ya).score(Xb, yb)")
    summary = summary_of(watch)
    assert [(e.model, e.candidates) for e in summary.evaluations] == [("KNeighborsClassifier", 3)]
    assert {f.severity for f in summary.findings} == {"note"}


def test_forget_drops_a_cells_runs_which_still_count(watch):
    leaky = watch("SVC().fit(X, y).score(Xb, yb)").result.execution_count
    sound = watch("GaussianNB().fit(Xa, ya).score(Xb, yb)").result.execution_count
    for line in ("", "x", "99"):
        refused = watch(f"%erm_watch forget {line}", fails=True)
        assert f"Choose from {leaky}, {sound}." in refused.stderr
    assert "still count as looks" in watch(f"%erm_watch forget [{leaky}]").text
    summary = summary_of(watch)
    assert [(e.model, e.candidates) for e in summary.evaluations] == [("GaussianNB", 2)]
    assert "overlap" not in {f.code for f in summary.findings}


FOLD_LOOP = """
def oof(model, X, metric=None):
    found = np.zeros(len(y))
    for a, b in KFold(5, shuffle=True, random_state=0).split(X):
        found[b] = model.fit(X[a], y[a]).predict_proba(X[b])[:, 1]
        metric and metric(y[b], found[b])
    return found
folds = KFold(5, shuffle=True, random_state=0)
"""


def test_fold_loops_are_recomputed_and_ranked_with_other_validations(watch, shell):
    watch(FOLD_LOOP)
    for model in ("LogisticRegression()", "DecisionTreeClassifier(max_depth=1)"):
        watch(f"cross_val_score({model}, X, y, cv=folds, scoring='roc_auc')")
    watch("oof(GaussianNB(), X, log_loss);")
    watch("p = oof(KNeighborsClassifier(), X); brier_score_loss(y, p)")
    found = {e.model: e for e in summary_of(watch).evaluations}
    assert {(e.metric, e.test_set, e.candidates) for e in found.values()} == {("roc_auc", 0, 4)}
    assert all(e.standing for e in found.values())
    folded = shell.ev("cross_val_score(GaussianNB(), X, y, cv=folds, scoring='roc_auc').mean()")
    assert found["GaussianNB"].value == pytest.approx(folded)
    assert found["KNeighborsClassifier"].value == pytest.approx(shell.ev("roc_auc_score(y, p)"))


def test_a_loop_and_its_out_of_fold_score_are_one_result(watch, shell):
    watch(FOLD_LOOP)
    ran = watch("p = oof(GaussianNB(), X, roc_auc_score); roc_auc_score(y, p)")
    assert len(ran.outputs[-1].data["text/plain"].partition("▸")[0].splitlines()) == 2
    (result,) = summary_of(watch).evaluations
    assert (result.value, result.candidates) == (shell.ev("roc_auc_score(y, p)"), 1)


def test_a_blend_has_the_leaks_of_its_out_of_fold_members_and_of_no_others(watch):
    watch(FOLD_LOOP + "key = np.arange(400) % 150")
    watch("Z = np.c_[X, key, pd.Series(y).groupby(key).transform('mean')]")
    watch("a = oof(GaussianNB(), Z)\nb = oof(GaussianNB(), X)\nc = oof(LogisticRegression(), X)")
    watch("roc_auc_score(y, a)")
    watch("roc_auc_score(y, (a + c) / 2)")
    watch("for w in (0.7, 0.1): roc_auc_score(y, w * b + (1 - w) * c)")
    spoiled = [e.spoiled_by for e in summary_of(watch).evaluations]
    assert spoiled == [None, None, "target-leak", "target-leak"]


def test_a_threshold_on_a_blend_is_the_same_model(watch):
    watch(
        "p = 0\nfor k in range(4): p = p + GaussianNB().fit(Xa[k::4], ya[k::4]).predict_proba(Xb)"
    )
    watch("p = 0.3 * p[:, 1] / 4 + 0.7 * LogisticRegression().fit(Xa, ya).predict_proba(Xb)[:, 1]")
    (result,) = watch("f1_score(yb, p > 0.3)").reports[0]["evaluations"]
    assert (result["model"][:8], result["threshold"], result["fit_known"]) == (
        "Blend of",
        0.3,
        True,
    )


def test_a_study_of_blends_is_one_row_in_the_users_metric(watch, shell):
    pytest.importorskip("optuna")
    watch(
        "a = cross_val_predict(Ridge(), R, r)\nb = cross_val_predict(KNeighborsRegressor(), R, r)"
    )
    watch(
        "import optuna; optuna.logging.set_verbosity(0)\n"
        "def objective(trial):\n"
        "    w = trial.suggest_float('w', 0, 1)\n"
        "    return np.sqrt(mean_squared_error(r, w * a + (1 - w) * b))\n"
        "study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))\n"
        "study.optimize(objective, n_trials=8); study.best_value"
    )
    summary = summary_of(watch)
    best = summary.evaluations[0]
    assert (best.metric, best.value) == ("rmse", pytest.approx(shell.ev("study.best_value")))
    assert opened(summary).count("trial ") == 1


def test_a_sweep_of_thresholds_is_summed_up_in_a_metric_that_has_a_best_one(watch):
    watch("p = LogisticRegression().fit(Xa, ya).predict_proba(Xb)[:, 1]")
    watch("for t in np.linspace(0.1, 0.8, 8): precision_score(yb, p > t), f1_score(yb, p > t)")
    assert " has F1 " in " ".join(str(watch("%erm_watch report").value).split())


def test_a_report_and_a_repeated_accuracy_are_ranked_by_accuracy(watch):
    for model in ("GaussianNB()", "SVC()"):
        watch(f"p = {model}.fit(Xa, ya).predict(Xb)\nclassification_report(yb, p);")
        watch("accuracy_score(yb, p)")
    assert {e.metric for e in summary_of(watch).evaluations} == {"accuracy"}


def test_models_that_differ_only_in_an_extra_keyword_are_both_listed(watch):
    pytest.importorskip("lightgbm")
    watch("from lightgbm import LGBMClassifier")
    for penalty in (0, 30):
        watch(f"cross_val_score(LGBMClassifier(n_estimators=5, lambda_l1={penalty}), X, y, cv=2)")
    assert [e.candidates for e in summary_of(watch).evaluations] == [2, 2]


def test_a_run_keeps_its_number_in_the_summary(watch):
    card = watch(
        "\n".join(f"SVC().fit(Xa[:, {at}], ya).score(Xb[:, {at}], yb)" for at in ("5:", ":"))
    )
    for text in (card.text, opened(summary_of(watch))):
        assert re.search(r"run 2 of 2( +\d+)? +0\.\d+ +best", text), text


def test_one_call_with_swapped_arguments_is_one_open_finding(watch):
    watch("print(classification_report(GaussianNB().fit(Xa, ya).predict(Xb), yb))")
    codes = [f.code for f in watch("%erm_watch report").value.findings]
    assert codes.count("swapped-arguments") == 1


def test_cross_validations_with_unlike_folds_share_a_title_that_names_no_count(watch):
    watch("cross_val_score(GaussianNB(), X, y, cv=3)")
    watch("cross_val_score(SVC(), X, y, cv=10)")
    assert str(watch("%erm_watch report").value).startswith("Folds of 400 rows")
