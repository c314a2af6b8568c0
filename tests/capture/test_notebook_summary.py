def test_the_summary_ranks_models_from_several_cells(watch):
    watch("DecisionTreeClassifier(max_depth=1).fit(Xa[:, 5:], ya).score(Xb[:, 5:], yb)")
    watch("KNeighborsClassifier().fit(Xa, ya).score(Xb, yb)")
    watch("KNeighborsClassifier(7).fit(Xa, ya).score(Xb, yb)")
    summary = watch("%erm_watch report").value
    assert [e.candidates for e in summary.evaluations] == [3, 3, 3]
    assert summary.evaluations[0].standing == "worse"
    assert {e.standing for e in summary.evaluations[1:]} == {"best", "tied"}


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


def test_the_summary_crowns_no_leaky_run_and_none_that_lacks_a_rival(watch):
    watch("m = LogisticRegression().fit(Xa, ya); p = m.predict_proba(Xb)[:, 1]")
    watch("cut = max(p, key=lambda c: np.sum((p >= c) == yb)); accuracy_score(yb, p >= cut)")
    watch("m.score(Xb, yb), GaussianNB().fit(Xa, ya).score(Xb, yb)")
    leaky, *sound = watch("%erm_watch report").value.evaluations
    assert (leaky.standing, sound[0].standing) == (None, "best")
    watch("f1_score(yb, SVC().fit(Xa, ya).predict(Xb))")
    assert {e.standing for e in watch("%erm_watch report").value.evaluations} == {None}
