import base64
import re
from xml.dom import minidom

import pytest

import erm_magic as erm

LOOP = """
m, seen, trained = SGDClassifier(loss="log_loss", random_state=0), [], []
for epoch in range({epochs}):
    m.partial_fit(Xa, ya, classes=[0, 1])
    seen.append({score})
"""
ACCURACY = "accuracy_score(yb, m.predict(Xb))"


@pytest.mark.parametrize("epochs", [2, 6, 130])
@pytest.mark.parametrize("score", [ACCURACY, "m.score(Xb, yb)"])
def test_a_loop_of_epochs_gets_one_score_that_allows_for_them_all(watch, shell, epochs, score):
    (report,) = watch(LOOP.format(epochs=epochs, score=score)).reports
    (best,), run, seen = report["evaluations"], report["run"], shell.ev("seen")
    assert (best["value"], best["candidates"]) == (max(seen), run["count"])
    assert best["step"] == f"epoch {seen.index(max(seen)) + 1}"
    assert best["interval"]["guarantee"] == "approximate"
    assert run["count"] == epochs
    assert all(look["value"] == seen[int(look["step"]) - 1] for look in run["looks"])


def test_two_metrics_and_their_training_scores_make_one_picture(watch, shell):
    both = f"(log_loss(yb, m.predict_proba(Xb)), {ACCURACY}))\n    trained.append(m.score(Xa, ya)"
    ran = watch(LOOP.format(epochs=5, score=both))
    (report,) = ran.reports
    assert [(e["metric"], e["candidates"]) for e in report["evaluations"]] == [
        ("accuracy", 5),
        ("log_loss", 5),
    ]
    assert [look["train"] for look in report["run"]["looks"]] == pytest.approx(shell.ev("trained"))
    assert report["run"]["beside"]["metric"] == "log_loss"
    (picture,) = re.findall(r'by epoch"[^>]*base64,([^"]*)', ran.outputs[-1].data["text/html"])
    assert len(minidom.parseString(base64.b64decode(picture)).getElementsByTagName("circle")) == 2


def test_a_later_score_counts_the_looks_once(watch):
    watch(LOOP.format(epochs=6, score=ACCURACY))
    ran = watch("f1_score(yb, m.predict(Xb))")
    assert ran.reports[0]["evaluations"][0]["candidates"] == 6
    assert "allowing for 6 epochs" in ran.text


def test_a_saved_run_opens_and_plots(watch, shell):
    ran = watch(LOOP.format(epochs=6, score=ACCURACY))
    report = erm.load_report(ran.reports[0])
    assert " ".join(repr(report).split()) == ran.text
    assert report.to_frame()["value"].tolist() == shell.ev("seen")
    assert report.plot().lines[-1].get_ydata() == [max(shell.ev("seen"))]


def test_a_warm_start_over_another_setting_is_no_run(watch):
    ran = watch("""
m = Lasso(warm_start=True)
for alpha in (30, 10, 1):
    print(m.set_params(alpha=alpha).fit(Ra, ra).score(Rb, rb))""")
    assert "run" not in ran.reports[0]
    assert len(ran.reports[0]["evaluations"]) == 3
