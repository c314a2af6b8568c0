import html
import io
import json
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import erm_magic as erm
from erm_magic.core.results.evaluation import Baseline, Bound, Evaluation, Finding, Gap, Interval
from erm_magic.views import as_bundle, numbers
from erm_magic.views.wording.ranking import ranked

ONE = Evaluation(
    "KNeighborsClassifier(n_neighbors=8)",
    "holdout",
    "accuracy",
    0.87,
    100,
    interval=Interval(0.7880, 0.9289, 0.05, "clopper-pearson", "proved"),
    bound=Bound(0.8013, "lower", 0.05, "clopper-pearson", "proved"),
    train_value=0.902,
    gap=Gap(0.032, False),
    baseline=Baseline("majority class", 0.54, True),
    assumptions=("independent rows",),
)
HOSTILE = '<img src=x onerror="alert(1)"> $a$ $\\frac{$ 模型 & co'


def words(text):
    return re.findall(r"[^\W_]+", text)


def visible(markup):
    return html.unescape(re.sub(r"<[^>]+>", " ", markup))


def many(count, **fields):
    return tuple(
        replace(ONE, model=f"{ONE.model} {i}", value=0.87 - i / 1e4, standing="tied", **fields)
        for i in range(count)
    )


def test_the_card_says_what_is_known_in_the_users_metric():
    text = str(erm.Report(evaluations=(ONE,)))
    score, bound, facts = text.partition("▸")[0].strip().splitlines()
    assert score.startswith("accuracy 0.87   0.78 to 0.93 (95%, exact)")
    assert score.endswith("KNeighborsClassifier, 100 held-out rows")
    assert bound == "With 95% confidence the true accuracy is at least 0.80."
    assert facts == "train 0.90, no real gap · always guessing the majority class gets 0.54"
    assert "KNeighborsClassifier(n_neighbors=8)" in text


@given(st.lists(st.sampled_from(["note", "warning", "invalid"]), max_size=8), st.booleans())
def test_no_finding_is_lost_and_there_is_one_fold(severities, brief):
    findings = tuple(
        Finding("overlap", severity, f"Cause{i}. Fix.", 1, shown_in=3 if i % 2 else None)
        for i, severity in enumerate(severities)
    )
    text = str(erm.Report(many(12), findings=findings, brief=brief))
    assert all(f"Cause{i}." in text for i in range(len(findings)))
    assert text.count("▸") == 1


def test_a_proof_is_conditional_when_the_fit_was_not_seen():
    for evaluations in ((replace(ONE, fit_known=False),), many(3, fit_known=False)):
        assert "exact if the model never saw these rows" in str(erm.Report(evaluations))


def test_a_vacuous_bound_is_labelled():
    vacuous = replace(ONE, interval=None, bound=replace(ONE.bound, value=0.0, vacuous=True))
    text = str(erm.Report((vacuous,)))
    assert "vacuous" in text
    assert "confidence" not in text


@pytest.mark.parametrize("evaluations", [(ONE,), many(12), (ONE, replace(ONE, metric="f1"))])
def test_html_and_text_say_the_same(evaluations):
    findings = (Finding("overlap", "warning", "Three rows repeat.", 3, 2),)
    bundle = as_bundle(erm.Report(evaluations, findings=findings))
    text = [word for word in words(bundle["text/plain"]) if word != "o"]
    assert words(visible(bundle["text/html"])) == text


@pytest.mark.parametrize("sets", [1, 2, 3, 40])
def test_a_card_stays_small_however_much_the_cell_did(sets):
    evaluations = tuple(
        e
        for test_set in range(sets)
        for metric in ("accuracy", "f1", "recall", "precision", "roc_auc")
        for e in many(30, metric=metric, test_set=test_set)
    )
    findings = tuple(Finding("overlap", "warning", "A sentence. " * 18, cell=i) for i in range(50))
    markup = as_bundle(erm.Report(evaluations, findings=findings))["text/html"]
    assert len(markup.encode()) < 30_000
    assert not re.search(r"<(script|style|svg)|https?:|var\(", markup)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_users_text_stays_text():
    named = tuple(replace(e, label=HOSTILE + e.model[-1], metric=HOSTILE) for e in many(2))
    for report in (erm.Report(named[:1]), erm.Report(named)):
        markup = as_bundle(report)["text/html"]
        assert "<img src=x" not in markup
        assert "<img src=x" in visible(markup)
        assert all(run.count("$") < 2 for run in re.split("<[^>]+>", markup))
        figure = Figure()
        report.plot(figure.add_subplot())
        figure.savefig(io.BytesIO())  # Typesetting the stray fraction would raise.


def read(text):
    return Decimal(text.replace(",", ""))


@given(st.floats(-1e15, 1e15), st.floats(1e-18, 1e15))
def test_intervals_round_outward(low, width):
    high = low + width
    shown_low, shown_high = map(read, numbers.span(low, high).split(" to "))
    assert shown_low <= Decimal(repr(low)) <= Decimal(repr(high)) <= shown_high


@given(st.floats(1e-6, 0.999))
def test_confidence_is_never_overstated(delta):
    assert read(numbers.confidence(delta)[:-1]) <= 100 - 100 * Decimal(repr(delta))


def test_a_report_survives_json_and_a_notebook(tmp_path):
    report = erm.Report((replace(ONE, candidates=10**400),))
    saved = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    notebook = {"cells": [{"outputs": [{"metadata": {"erm_magic": saved}}, {}]}, {}]}
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook), encoding="utf-8-sig")
    assert erm.load_report(saved) == erm.load_report(tmp_path / "a.ipynb") == report


@pytest.mark.parametrize(
    ("saved", "cause"),
    [({"format": 2}, "Upgrade"), ({"a": 1}, "Cannot read"), ({"cells": []}, "0 reports")],
)
def test_what_is_no_report_is_refused_by_name(saved, cause):
    with pytest.raises(erm.InputError, match=cause):
        erm.load_report(saved)


def holds(now, saved):
    """Whether every saved field is still there, with its value."""
    if isinstance(saved, dict):
        return all(key in now and holds(now[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(now) == len(saved) and all(map(holds, now, saved))
    return now == saved


def test_reports_saved_in_format_1_open_whole():
    path = Path(__file__).with_name("format_1.json")
    saved = json.loads(path.read_bytes())["reports"]
    reports = erm.load_reports(path)
    assert holds([report.to_dict() for report in reports], saved)
    assert "allowing for 59 models" in str(reports[0])
    assert all("erm-card" in as_bundle(report)["text/html"] for report in reports)


def test_a_released_reports_leaked_score_never_leads_a_sound_one():
    saved = erm.load_reports(Path(__file__).with_name("format_1.json"))
    leaked = next(e for r in saved for e in r.evaluations if e.kind == "holdout" and not e.interval)
    sound = replace(leaked, value=leaked.value - 0.1 * leaked.sign, interval=ONE.interval, notes=())
    assert ranked([leaked, sound]) == [sound, leaked]
