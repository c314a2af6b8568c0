import sys
import tomllib
from pathlib import Path

import pytest

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))
ABOUT_QUALITY = {"no-better-than-baseline", "heavy-tail"}
pytestmark = pytest.mark.filterwarnings("ignore")


def report_of(name, watch, *, leak):
    case = CASES[name]
    if "requires" in case:
        pytest.importorskip(case["requires"])
    if "python" in case and sys.version_info < (3, 12):
        pytest.skip("pandas is observed from Python 3.12 on")
    (report,) = watch(f"LEAK = {leak}\n{case['cells']}").reports
    return report


def alarms(report):
    grave = (f for f in report["findings"] if f["severity"] != "note")
    return [f for f in grave if f["code"] not in ABOUT_QUALITY]


@pytest.mark.parametrize("name", CASES)
def test_a_mistake_is_named_once_and_nothing_is_proved(name, watch):
    report, case = report_of(name, watch, leak=True), CASES[name]
    named = [f for f in report["findings"] if f"{f['code']} {f['severity']}" == case["finding"]]
    assert named, report["findings"]
    assert all(word in named[0]["message"] for word in case.get("names", ())), named
    assert alarms(report) in ([], named[:1])
    (score,) = report["evaluations"]
    assert score["interval"] is None or score["interval"]["guarantee"] == "approximate"
    assert not score["leak_free"]


@pytest.mark.parametrize("name", CASES)
def test_its_correction_raises_no_alarm(name, watch):
    report = report_of(name, watch, leak=False)
    assert not alarms(report)
    assert CASES[name]["finding"] not in {
        f"{f['code']} {f['severity']}" for f in report["findings"]
    }
    assert report["evaluations"][0]["interval"]


def test_rows_with_no_twin_give_no_honest_score_if_one_class_was_copied(watch):
    (report,) = watch("""
X, y = rng.normal(size=(900, 8)), np.arange(900) < 90
copies = np.repeat(X[y], 8, axis=0) + rng.normal(0, 0.02, (720, 8))
Xa, Xb, ya, yb = train_test_split(np.r_[X, copies], np.r_[y, [True] * 720], random_state=0)
accuracy_score(yb, KNeighborsClassifier(1).fit(Xa, ya).predict(Xb))
""").reports
    (finding,) = alarms(report)
    assert (finding["code"], finding["honest_value"]) == ("overlap", None)
