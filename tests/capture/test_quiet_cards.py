"""What a watched cell's card leaves open."""

import re

import pytest


def opened(ran):
    return ran.outputs[-1].data["text/plain"].partition("▸")[0].strip().splitlines()


def severities(ran, code):
    return [f["severity"] for f in ran.reports[0]["findings"] if f["code"] == code]


def test_a_sound_score_takes_two_lines_unless_more_is_asked_for(watch):
    watch("a, b = np.where(ya, 'yes', 'no'), np.where(yb, 'yes', 'no')")
    cell = "KNeighborsClassifier().fit(Xa, a).score(Xb, b)"
    ran = watch(cell)
    first, second = opened(ran)
    assert re.fullmatch(
        r"accuracy 0\.\d\d   0\.\d\d to 0\.\d\d \(95%, exact\) .* "
        r"KNeighborsClassifier, 100 held-out rows",
        first,
    )
    assert re.fullmatch(
        r'train 0\.\d\d, no real gap · always guessing "\w+" gets 0\.5\d · no leak found', second
    )
    assert "is at least" in ran.text
    watch("%config ErmMagics.detail = 'full'")
    assert "is at least" in opened(watch(cell))[1]


def test_a_spoiled_score_leads_with_the_cause_once(watch):
    ran = watch("GaussianNB().fit(X, y).score(Xb, yb)")
    cause, rest = opened(ran)
    assert cause.startswith("✕ Leak: 100 of the 100 scored rows")
    assert cause.endswith("so this is a training score.")
    assert re.fullmatch(r"  accuracy reads 0\.\d+\. Split first.*", rest)
    again = watch("SVC().fit(X, y).score(Xb, yb)")
    (line,) = opened(again)
    assert line.startswith(f"✕ Leak, as in cell {ran.result.execution_count}: accuracy reads")
    assert again.reports[0]["findings"][0]["message"] == ran.reports[0]["findings"][0]["message"]


def test_another_cause_on_the_same_rows_is_given_in_full(watch):
    watch("GaussianNB().fit(X, y).score(Xb, yb)")
    watch("A, B, a, b = train_test_split(SelectKBest(k=2).fit_transform(X, y), y, random_state=0)")
    assert "SelectKBest" in opened(watch("SVC().fit(A, a).score(B, b)"))[0]


def test_a_loop_shows_its_leaders_by_what_differs_and_warns_once(watch):
    loop = "[KNeighborsClassifier(k, p={}).fit(Xa, ya).score(Xb, yb) for k in range(1, 30)];"
    ran = watch(loop.format(1))
    header, *rows, verdict, warning = opened(ran)
    assert header.startswith("29 × KNeighborsClassifier, 100 held-out rows")
    assert [bool(re.match(r"n_neighbors=\d+  ", row)) for row in rows] == [True] * 3
    assert verdict.startswith("Too close to call")
    assert warning.startswith("! Test reuse: 29 models")
    later = opened(watch(loop.format(3)))[-1]
    assert later == f"! test reuse, as in cell {ran.result.execution_count}"


def test_a_spoiled_model_is_not_crowned_in_its_own_cell(watch):
    ran = watch(
        "p = LogisticRegression().fit(Xa, ya).predict_proba(Xb)[:, 1]\n"
        "cut = max(p, key=lambda c: np.sum((p >= c) == yb)); accuracy_score(yb, p >= cut)\n"
        "GaussianNB().fit(Xa, ya).score(Xb, yb), Perceptron().fit(Xa, ya).score(Xb, yb)"
    )
    leaky, *sound = ran.reports[0]["evaluations"]
    assert (leaky["standing"], leaky["spoiled_by"]) == (None, "selection-leak")
    assert "best" in [e["standing"] for e in sound]
    assert opened(ran)[0].startswith("! Tuned on these rows")


def test_a_second_model_alone_earns_no_warning(watch):
    watch("Ridge().fit(Ra, ra).score(Rb[:20], rb[:20])")
    ran = watch("mean_squared_error(rb[:20], Lasso().fit(Ra, ra).predict(Rb[:20]))")
    assert severities(ran, "test-reuse") == ["note"]


def test_only_the_first_metric_earns_a_warning(watch):
    watch("a, b, m = ra > 120, rb > 120, LogisticRegression(class_weight={0: 1, 1: 60}, C=0.1)")
    watch("g = m.fit(Ra, a).predict(Rb)")
    code = "no-better-than-baseline"
    assert severities(watch("balanced_accuracy_score(b, g), accuracy_score(b, g)"), code) == [
        "note"
    ]
    assert severities(watch("accuracy_score(b, g)"), code) == ["note"]
    assert severities(watch("m.set_params(C=0.2).fit(Ra, a).score(Rb, b)"), code) == ["warning"]


def test_a_threshold_may_be_chosen_on_validation_rows(watch):
    watch("A, X_val, a, y_val = train_test_split(Xa, ya, random_state=0)")
    watch("p = LogisticRegression().fit(A, a).predict_proba(X_val)[:, 1]")
    ran = watch("cut = np.sort(p)[20]; accuracy_score(y_val, p >= cut)")
    assert severities(ran, "selection-leak") == ["note"]
    assert "validation rows" in opened(ran)[0]


@pytest.mark.parametrize(
    "scores", ["m.predict_proba(Xb)[:, 1]", "1 / (1 + np.exp(Xb[:, 0] / 9 - Xb @ m.coef_[0]))"]
)
def test_a_threshold_sweep_is_a_curve(watch, shell, scores):
    watch(f"m = LogisticRegression().fit(Xa, ya); p = {scores}; cuts = np.arange(21) / 20")
    ran = watch("found = [f1_score(yb, p >= t) for t in cuts]")
    best = shell.ev("cuts[np.argmax(found)]")
    assert opened(ran)[0].endswith(f"best at threshold {best:g}")
    assert opened(ran)[1] == "[Plot: F1 by threshold]"
    assert "Predictions" not in "".join(opened(ran))


@pytest.mark.filterwarnings("ignore")
def test_a_long_sweep_of_several_metrics_is_led_by_one_that_has_a_best_threshold(watch):
    watch("p = LogisticRegression().fit(Xa, ya).predict_proba(Xb)[:, 1]")
    ran = watch("""for t in np.linspace(0, 1, 120):
    cut = p >= t
    precision_score(yb, cut)
    recall_score(yb, cut)
    accuracy_score(yb, cut)""")
    assert opened(ran)[0].startswith("accuracy")
    curve = [e for e in ran.reports[0]["evaluations"] if e["metric"] == "accuracy"]
    assert max(e["threshold"] or 0 for e in curve) > 0.8
    assert all(e["candidates"] <= 120 for e in curve)


def test_a_comparison_uses_the_users_variables(watch):
    watch("bayes, svm = GaussianNB().fit(Xa, ya), SVC().fit(Xa, ya)")
    text = " ".join(str(watch("%erm_bound bayes Xb yb --vs svm").value).split())
    assert "bayes − svm" in text
    assert re.search(r"that just one gets right, bayes has \d+ and svm \d+\.", text)


def test_a_sweep_marks_ties_beside_the_test_score_in_few_digits(watch):
    ran = watch(
        "%%erm_experiment --sweep alpha=1e-9,1e-8,1e3 --repeat 3\n"
        "Ridge(alpha * (1 + seed)).fit(Ra, ra).score(Rb, rb)"
    )
    lines = opened(ran)
    assert not re.search(r"\d{7}", " ".join(lines))
    assert re.search(r"\d\)? +(joint )?best +0\.\d", "\n".join(lines))


def test_an_interrupted_sweep_has_a_traceback_of_one_line(watch):
    ran = watch(
        "%%erm_experiment --sweep k=1,3,5\n"
        "if k == 5: raise KeyboardInterrupt\n"
        "KNeighborsClassifier(k).fit(Xa, ya).score(Xb, yb)",
        fails=True,
    )
    assert ran.stdout.strip() == "KeyboardInterrupt: stopped after 2 of 3 runs."
    assert ran.reports[0]["sweep"]["runs"] == 2


def test_predictions_of_no_known_model_go_by_the_users_names(watch):
    watch("rules = {'first column': (Xb[:, 0] > 0) * 1, 'second column': (Xb[:, 1] > 0) * 1}")
    ran = watch("for guess in rules.values(): accuracy_score(yb, guess)")
    assert [e["label"] for e in ran.reports[0]["evaluations"]] == ["first column", "second column"]
    ran = watch("by_hand = (Xb[:, 2] > 0) * 1; accuracy_score(yb, by_hand)")
    assert opened(ran)[0].endswith("by_hand, 100 rows")


def test_the_test_half_of_a_second_split_is_no_validation_set(watch):
    watch("X_val, X_test, y_val, y_test = train_test_split(Xb, yb, test_size=50, random_state=0)")
    watch("m = GaussianNB().fit(Xa, ya)")
    assert opened(watch("m.score(X_test, y_test)"))[0].endswith("50 held-out rows")
    assert opened(watch("m.score(X_val, y_val)"))[0].endswith("50 validation rows")
    summary = watch("%erm_watch report").value
    assert [e.for_validation for e in summary.evaluations] == [False, True]


FORECASTS = (
    "df = pd.DataFrame({'sold': rb, 'arima': rb + Rb[:, 0], 'ets': rb + 9 * Rb[:, 1]})\n"
    "def show(name, pred): return r2_score(df.sold, pred)\n"
    "lr, nb = (cross_val_predict(m, X, y, method='predict_proba')[:, 1]"
    " for m in (LogisticRegression(), GaussianNB()))\n"
    "p, q = (m.fit(Xa, ya).predict_proba(Xb)[:, 1] for m in (LogisticRegression(), GaussianNB()))"
)


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("for c in df.columns[1:]: r2_score(df.sold, df[c].values)", {"arima", "ets"}),
        ("print(abs(df.sold - df.arima).mean(), abs(df.sold - df.ets).mean())", {"arima", "ets"}),
        ("r2_score(df.sold, df.sold * 0.9), r2_score(df.sold, df.ets)", {"df.sold * 0.9", "ets"}),
        ("for n in 'a try', 'more': show(n, df.ets + len(n))", {"a try", "more"}),
        ("[show(0, df.arima), show(pred=df.ets, name=0)]", {"arima", "ets"}),
        ("[roc_auc_score(y, w * lr + (1 - w) * nb) for w in (0.2, 0.7)]", {"w=0.2", "w=0.7"}),
        ("f1_score(y, lr > 0.2), f1_score(y, lr > 0.5)", {"threshold 0.2", "default threshold"}),
        (
            "for i, n in enumerate((2, 6)): SVC().fit(Xa[:, :n], ya).score(Xb[:, :n], yb)",
            {"n=2", "n=6"},
        ),
        ("for c in (1.0, 9): SVC(C=c).fit(Xa, ya).score(Xb, yb)", {"C=1.0", "C=9"}),
        (
            "roc_auc_score(yb, (p + q) / 2), roc_auc_score(yb, 0.2 * p + 0.8 * q)",
            {"equal weights", "weights 0.2, 0.8"},
        ),
    ],
)
def test_a_table_tells_models_apart_in_the_users_words(watch, cell, names):
    watch(FORECASTS)
    assert {row.partition("  ")[0] for row in opened(watch(cell))[1:3]} == names


def test_a_loops_text_is_saved_only_if_the_cell_spells_it_out(watch):
    watch("who = pd.Series(['Ann Lee', 'Bob Roy'])")
    ran = watch("for n, one in enumerate(who, 2): SVC().fit(Xa[:, :n], ya).score(Xb[:, :n], yb)")
    assert [e["turn"] for e in ran.reports[0]["evaluations"]] == ["n=2", "n=3"]
    watch("def remote(rows, key): return (rows[:, 0] > 0) * 1")
    assert "hunter" not in str(watch("accuracy_score(yb, remote(Xb, 'hunter'))").reports)


@pytest.mark.parametrize("scores", ["lr", "mixed"])
def test_thresholds_on_out_of_fold_scores_are_a_curve(watch, shell, scores):
    watch(f"{FORECASTS}\nmixed, cuts = (lr + nb) / 2, np.arange(1, 9) / 10")
    ran = watch(f"found = [f1_score(y, {scores} > t) for t in cuts]")
    assert opened(ran)[0].endswith(f"best at threshold {shell.ev('cuts[np.argmax(found)]'):g}")


def test_sweeps_and_bounds_do_not_repeat_a_cause(watch):
    first = watch("m = GaussianNB().fit(X, y); m.score(Xb, yb)").result.execution_count
    sweep = watch("%%erm_experiment --sweep c=1,2\nSVC(C=c).fit(X, y).score(Xb, yb)")
    assert opened(sweep)[0].startswith(f"✕ Leak, as in cell {first}")
    assert not re.search("Plot|fresh rows", " ".join(opened(sweep)))
    assert str(watch("%erm_bound m Xb yb").value).startswith(f"✕ Leak, as in cell {first}")
    assert "100 of the 100" in str(watch("kept = %erm_bound m Xb yb\nkept").value).splitlines()[0]


def test_a_weak_model_is_told_how_weak_and_refers_to_no_other(watch):
    ran = watch("mean_absolute_error(rb, Ridge().fit(Ra, ra + 900).predict(Rb) * Rb[:, 0])")
    assert "It does worse than" in ran.text
    ran = watch("mean_absolute_error(rb, Lasso(alpha=1e4).fit(Ra, ra).predict(Rb))")
    assert re.search(r"! (does|may be) no better than the baseline$", opened(ran)[-1])


def test_a_table_with_no_intervals_says_why(watch):
    ran = watch("for m in Ridge(), Lasso(): max_error(rb, m.fit(Ra, ra).predict(Rb))")
    assert opened(ran)[3].startswith("No interval: ")
    assert "withheld" not in "".join(opened(ran))


def test_the_first_metric_leads_though_a_later_one_was_rooted_by_hand(watch):
    watch("guess = GaussianNB().fit(Xa, ya).predict(Xb)")
    ran = watch("a = accuracy_score(yb, guess)\nb = np.sqrt(mean_squared_error(yb, guess))")
    assert opened(ran)[0].startswith("accuracy")


def test_a_loops_thresholds_are_not_taken_for_a_blends_weights(watch):
    watch("""X, y = load_breast_cancer(return_X_y=True)
Xa, Xb, ya, yb = train_test_split(X, y, random_state=0)
p = LogisticRegression(max_iter=3000).fit(Xa, ya).predict_proba(Xb)[:, 1]
q = KNeighborsClassifier(15).fit(Xa, ya).predict_proba(Xb)[:, 1]""")
    ran = watch("for t in np.linspace(0.1, 0.9, 9): f1_score(yb, (p + q) / 2 > t)")
    names = [e["model"] for e in ran.reports[0]["evaluations"] if e["model"].startswith("Blend")]
    assert names
    assert not any("(" in name for name in names)


def test_columns_that_a_watched_step_picked_get_no_certificate(watch):
    watch("W = SelectKBest(k=2).fit_transform(X, y); m = LogisticRegression().fit(W, y)")
    report = watch("%erm_bound m --train W y").value
    assert report.evaluations[0].bound is None
    assert [finding.code for finding in report.findings] == ["preprocessing-leak"]


def test_a_model_far_ahead_of_its_baseline_on_few_rows_is_not_called_weak(watch):
    watch("m = LogisticRegression().fit(Xa, ya)")
    watch("p = m.predict(Xb)\nrows = np.r_[np.flatnonzero(p)[:5], np.flatnonzero(1 - p)[:5]]")
    ahead, close = (
        watch(f"m.score(Xb[rows], p[rows] ^ (np.arange(10) % 5 < {wrong}) * {both})")
        for wrong, both in ((1, "p[rows]"), (2, 1))
    )
    assert (ahead.value, close.value) == (0.9, 0.6)
    assert severities(ahead, "no-better-than-baseline") == ["note"]
    assert severities(close, "no-better-than-baseline") == ["warning"]


@pytest.mark.parametrize(
    ("other", "severity"), [("roc_auc_score(rare[300:], chance)", "note"), ("None", "warning")]
)
def test_a_model_that_beats_one_baseline_is_not_called_weak_for_a_narrow_lead_on_another(
    watch, other, severity
):
    ran = watch(f"""
rare = X[:, 0] + np.random.default_rng(1).normal(0, 2, 400) > 2.5
chance = LogisticRegression().fit(X[:300], rare[:300]).predict_proba(X[300:])[:, 1]
accuracy_score(rare[300:], chance > 0.5), {other}""")
    accuracy = next(e for e in ran.reports[0]["evaluations"] if e["metric"] == "accuracy")
    assert accuracy["value"] > accuracy["baseline"]["value"]
    assert severities(ran, "no-better-than-baseline") == [severity]


def test_a_model_that_trades_accuracy_for_a_rare_class_is_not_called_weak(watch):
    watch("""A, a = make_classification(2000, 6, weights=[0.93], class_sep=0.7, random_state=2)
p = LogisticRegression(class_weight="balanced").fit(A[:1000], a[:1000]).predict(A[1000:])""")
    ran = watch("print(classification_report(a[1000:], p))")
    accuracy = next(e for e in ran.reports[0]["evaluations"] if e["metric"] == "accuracy")
    assert accuracy["value"] < accuracy["baseline"]["value"]
    assert severities(ran, "no-better-than-baseline") == ["note"]


def test_the_best_score_leads_though_its_series_is_too_short_for_an_interval(watch, shell):
    watch("""rng = np.random.default_rng(0)
series = pd.Series(rng.normal(0, 9, 200).cumsum(), pd.date_range("2020", periods=200))
guesses = [series + rng.normal(0, 3, 200), series + rng.normal(0, 4, 200)]
guesses.append(series + np.linspace(0, 2, 200))""")
    ran = watch("errors = [mean_absolute_error(series, guess) for guess in guesses]")
    scores = ran.reports[0]["evaluations"]
    assert [e["interval"] is None for e in scores] == [False, False, True]
    assert [e["standing"] for e in scores] == [None] * 3
    assert " 1.0" in opened(ran)[1]
    assert "has MAE 1.0" in str(watch("%erm_watch report").value)
