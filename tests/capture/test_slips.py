import re
import tomllib
from pathlib import Path

import pytest

SLIPS = tomllib.loads(Path(__file__).with_name("slips.toml").read_text(encoding="utf-8"))
SOUND = SLIPS.pop("sound")
CODES = {"misaligned", "metric-misuse", "shift"}
pytestmark = pytest.mark.filterwarnings("ignore")


def card_of(watch, cells, side=1):
    *_, last = map(watch, re.sub("«(.*?)¦(.*?)»", rf"\{side}", cells).split("\n---\n"))
    (report,) = last.reports
    return report


@pytest.mark.parametrize("name", SLIPS)
def test_slip_is_named_with_the_score_of_its_mended_twin(name, watch, shell):
    case = SLIPS[name]
    pytest.importorskip(case.get("requires", "numpy"))
    slipped, mended = (card_of(watch, case["cells"], side) for side in (1, 2))
    assert not CODES & {f["code"] for f in mended["findings"]}
    (finding,) = [f for f in slipped["findings"] if f["code"] in CODES]
    assert (finding["code"], finding["severity"]) == (case["code"], "warning")
    honest = eval(case.get("honest", "mended"), {"mended": shell.ev("got")})
    assert finding["honest_value"] == (honest and pytest.approx(honest, case.get("within", 1e-6)))
    assert not {"overfit", "no-better-than-baseline"} & {f["code"] for f in slipped["findings"]}
    intervals = [e["interval"] for e in slipped["evaluations"] if e["interval"]]
    assert intervals if case.get("holds") else all(i["guarantee"] != "proved" for i in intervals)


def test_what_only_looks_like_a_slip_is_left_alone(watch):
    for name, cell in SOUND.items():
        assert not CODES & {f["code"] for f in card_of(watch, cell)["findings"]}, name


@pytest.mark.parametrize(
    ("line", "code", "right"),
    [
        ("truth p", "misaligned", "accuracy_score(yb, p)"),
        ("m Xb truth", "misaligned", "accuracy_score(yb, p)"),
        ("yb p --metric roc_auc", "metric-misuse", "roc_auc_score(yb, m.predict_proba(Xb)[:, 1])"),
        ("g Rb size --metric mae", "metric-misuse", "np.abs(size - np.exp(g.predict(Rb))).mean()"),
    ],
)
def test_bound_magic_knows_what_watching_saw(line, code, right, watch, shell):
    watch(
        "m = GaussianNB().fit(Xa, ya); p = m.predict(Xb); truth = np.sort(yb)\n"
        "Ra, Rb, known, size = train_test_split(R, np.exp(r / 150), random_state=0)\n"
        "g = Ridge().fit(Ra, np.log(known))"
    )
    (finding,) = watch(f"%erm_bound {line}").value.to_dict()["findings"]
    assert (finding["code"], finding["honest_value"]) == (code, pytest.approx(shell.ev(right)))


def test_scores_are_not_predicted_again_by_a_model_that_was_refitted_or_is_the_users_own(watch):
    refitted = "m = GaussianNB().fit(Xa, ya); p = m.predict(Xb); m.fit(Xa[:20], ya[:20])\n"
    own = "class Own(GaussianNB):\n    def predict_proba(self, X): print('called')\n"
    for cell in (refitted, own + "m = Own().fit(Xa, ya); p = m.predict(Xb)\n"):
        ran = watch(cell + "roc_auc_score(yb, p)")
        values = [f["honest_value"] for f in ran.reports[0]["findings"] if f["code"] in CODES]
        assert values == [None]
        assert "called" not in ran.stdout
