import tomllib
from pathlib import Path

import pytest

PATTERNS = {
    name: pattern
    for file in ("patterns.toml", "boosters.toml")
    for name, pattern in tomllib.loads(Path(__file__).with_name(file).read_text("utf-8")).items()
}
CASES = [
    name if "requires" in pattern else pytest.param(name, marks=pytest.mark.plain)
    for name, pattern in PATTERNS.items()
]
ABOUT_QUALITY = {"overfit", "no-better-than-baseline", "heavy-tail"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_pattern_gets_the_right_card(name, watch, shell):
    check_pattern(PATTERNS[name], watch, shell)


def check_pattern(pattern, watch, shell):
    if "requires" in pattern:
        pytest.importorskip(pattern["requires"])
    *_, last = [watch(cell) for cell in pattern["cells"].split("\n---\n")]
    if pattern.get("silent"):
        assert not last.reports
        return
    (report,) = last.reports
    value = shell.ev(pattern.get("value", "got"))
    fields = [
        e | {"guarantee": e["interval"]["guarantee"] if e["interval"] else "withheld"}
        for e in report["evaluations"]
        if e["value"] == pytest.approx(value, rel=1e-6)
    ]
    matching = [e for e in fields if pattern.get("expect", {}).items() <= e.items()]
    assert matching, last.text
    assert {f["code"] for f in report["findings"]} - ABOUT_QUALITY == set(
        pattern.get("findings", ())
    ), last.text
    if "run" in pattern:
        run = report.get("run", {})
        assert run.items() >= pattern["run"].items() if pattern["run"] else not run
    if "held" in pattern:
        assert report["run"]["held"]["value"] == pytest.approx(shell.ev(pattern["held"]), rel=1e-5)
    if "severity" in pattern:
        assert {f["code"]: f["severity"] for f in report["findings"]}.items() >= pattern[
            "severity"
        ].items()
    if "train" in pattern:
        assert matching[0]["train_value"] == pytest.approx(shell.ev(pattern["train"]))
    expected = [value, *shell.ev(pattern.get("others", "[]"))]
    shown = [e["value"] for e in report["evaluations"]]
    assert sorted(shown) == pytest.approx(sorted(expected), rel=1e-6), last.text
