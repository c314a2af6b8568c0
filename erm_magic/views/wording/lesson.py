"""What each lesson shows: a title, a sentence, its picture, and its table folded away."""

from collections.abc import Callable
from functools import partial
from typing import Any

from erm_magic.core.results.lesson import Lesson
from erm_magic.core.results.report import Report
from erm_magic.core.theory.finite import as_printed
from erm_magic.views.card import Block, Line, Picture, Row, Table, Title, Wording
from erm_magic.views.numbers import confidence, count, nearest, up
from erm_magic.views.wording.lesson_terms import Caption, Rows, Settings, known_world, own_model

_CARD_WIDTH = 840
_MOST_ROWS = 20


def caption(report: Report) -> Caption:
    """Return what the report's lesson shows."""
    lesson = report.lesson
    assert lesson is not None
    if lesson.topic == "own_model":
        return own_model(report, lesson)
    return _CAPTIONS[lesson.topic](lesson, lesson.settings, lesson.to_rows())


def word(report: Report) -> Wording:
    """Return the lesson's card."""
    lesson = report.lesson
    assert lesson is not None
    said, rows = caption(report), lesson.to_rows()
    columns = said.columns.split()
    cells = (Row(tuple(_cell(row[name]) for name in columns)) for row in rows[:_MOST_ROWS])
    details: list[Block] = [Table(tuple(name.replace("_", " ") for name in columns), tuple(cells))]
    if len(rows) > _MOST_ROWS:
        details.append(Line(f"to_frame() has all {count(len(rows), 'row')}.", quiet=True))
    caution = [Line(said.caution, quiet=True)] if said.caution else []
    return Wording([said.title, Line(said.sentence), *caution, *_pictures(lesson)], details)


def _pictures(lesson: Lesson) -> list[Picture]:
    """Each panel is a picture of its own, so that a narrow window stacks them."""
    from erm_magic.views.panels import Canvas, Panel, as_png
    from erm_magic.views.plots.lesson import panels

    def image(panel: Panel) -> bytes:
        return as_png([Canvas(panel.frame).paint(panel.marks)])

    drawn = panels(lesson)
    scale = min(1, _CARD_WIDTH / sum(panel.frame.width for panel in drawn))
    return [Picture(partial(image, p), p.frame.title, int(scale * p.frame.width)) for p in drawn]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _empirical_risk(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    error = rows[-1]["standard_error"]
    return Caption(
        Title("Empirical risk", count(s["n"], "row")),
        f"The mean loss is {nearest(lesson.values['empirical_risk'])}"
        + ("." if error is None else f", with standard error {nearest(error)}."),
        "n empirical_risk standard_error",
        "It estimates the risk without bias if the model was fixed before these rows were seen.",
    )


def _degree_gap(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    best, last = min(rows, key=lambda row: row["test"]), rows[-1]
    caution = "np.polyfit kept full rank at every degree: no gap here comes from rounding."
    if shaky := [row for row in rows if row["ill_conditioned"]]:
        caution = (
            f"At degree {shaky[0]['degree']}, np.polyfit is ill-conditioned and scores "
            f"{_cell(shaky[0]['polyfit_test'])}. The exact fit scores {_cell(shaky[0]['test'])}: "
            "that is overfitting, and only the difference is rounding."
        )
    return Caption(
        Title("The gap against degree", f"n = {s['n']:,}, noise {s['noise']:g}"),
        f"Test error is lowest at degree {best['degree']}, {nearest(best['test'])}. At degree "
        f"{last['degree']}, training error is {nearest(last['train'])} "
        f"and the gap {_cell(last['gap'])}.",
        "degree train test gap polyfit_test condition ill_conditioned",
        caution,
    )


def _learning_curve(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    first, last = rows[0], rows[-1]
    return Caption(
        Title(
            "The learning curve", f"degree {s['degree']}, {count(s['draws'], 'sample')} per size"
        ),
        f"The median gap is {nearest(first['gap'])} at {count(first['n'], 'row')} and "
        f"{nearest(last['gap'])} at {last['n']:,}, "
        f"where training error is {nearest(last['train'])}.",
        "n train test gap mean_test",
        "Training error is a mean; test error and gap are medians.",
    )


def _ridge_path(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    best, first = min(rows, key=lambda row: row["test"]), rows[0]
    return Caption(
        Title("The ridge path", f"degree {s['degree']}, n = {s['n']:,}"),
        f"With the same {s['degree'] + 1} weights, test error is {nearest(first['test'])} "
        f"at penalty {first['penalty']:g}. "
        f"It is lowest at {best['penalty']:g}: {nearest(best['test'])}.",
        "penalty train test norm",
    )


def _random_labels(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    real, random = rows
    return Caption(
        Title("Real against random labels", f"{s['model']}, {count(s['n_test'], 'test row')}"),
        f"Training accuracy is {real['train']:.3f} on real labels and {random['train']:.3f} on "
        f"coin flips. Test accuracy is {real['test']:.3f} and {random['test']:.3f}.",
        "labels train test",
        "The learner is the same in both, so its capacity cannot explain a difference.",
    )


def _no_free_lunch(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    scores = ", ".join(f"{r['learner']} {r['correct']}/{r['predictions']}" for r in rows)
    return Caption(
        Title("No free lunch", f"all {2**2 ** s['bits']:,} labelings of {2 ** s['bits']} inputs"),
        f"Right on the inputs that were not seen: {scores}.",
        "learner correct predictions accuracy",
        "A learner wins on some labelings only by losing on others.",
    )


def _best_of(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    last = rows[-1]
    return Caption(
        Title("The best of many", count(s["n"], "validation row")),
        f"Every model's true accuracy is {s['accuracy']:g}, yet the best of {last['n_models']:,} "
        f"scores {last['exact']:.3f} on average.",
        "n_models exact simulated low high",
        "These models err independently. Similar models inflate the score less.",
    )


def _finite_class(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    last, v = rows[-1], lesson.values
    return Caption(
        Title("A finite class", f"{count(s['n_models'], 'rule')}, ε = {s['epsilon']:g}"),
        f"With {confidence(s['delta'])} confidence, {count(int(v['uniform_n']), 'row')} keep every "
        f"risk below its empirical risk plus ε, and {int(v['realizable_n']):,} keep the risk of "
        f"every rule that makes no error below ε. At {last['n']:,} rows the uniform slack is "
        f"{up(last['uniform_slack'], 4)}.",
        "n uniform_bound uniform_share realizable_bound realizable_share "
        "uniform_slack realizable_slack",
        f"The bounds hold for any class of that size. The shares are of {s['draws']:,} samples, "
        "for rules that err independently.",
    )


def _basic_inequality(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    v = {name: f"{value:g}" for name, value in as_printed(lesson.values).items()}
    if s["all_samples"]:
        context = f"all samples of {count(s['n'], 'row')}"
        lead = (
            f"With chance {lesson.values['chance_worse']:.3g} the minimizer is worse than "
            f"the predictor “{s['comparator']}”. Its mean excess risk is"
        )
    else:
        context = f"the sample {rows[0]['sample']}, of chance {rows[0]['probability']:.3g}"
        lead = f"The minimizer is {rows[0]['minimizer']}. Its excess risk over {s['comparator']} is"
    return Caption(
        Title("The basic inequality", context),
        f"{lead} {v['excess_risk']} = {v['empirical_excess']} on the sample + a discrepancy of "
        f"{v['discrepancy']}. That is at most the pairwise supremum {v['pairwise_supremum']}, "
        f"which is at most 2Δ = {v['two_delta']}.",
        "sample probability minimizer excess_risk empirical_excess discrepancy "
        "pairwise_supremum two_delta",
    )


def _likelihood_and_prior(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    risks = ", ".join(f"{row['method']} {nearest(row['risk'])}" for row in rows)
    return Caption(
        Title(
            "Likelihood and prior",
            f"degree {s['degree']}, n = {s['n']:,}, {count(s['outliers'], 'outlier')}",
        ),
        f"Risk: {risks}. The lasso sets {count(rows[2]['zeros'], 'weight')} to zero.",
        "method likelihood prior penalty risk zeros",
        "A Gaussian prior turns least squares into ridge, a Laplace prior into the lasso. "
        "A Laplace likelihood makes it robust.",
    )


def _double_descent(lesson: Lesson, s: Settings, rows: Rows) -> Caption:
    worst, best = (pick(rows, key=lambda row: row["test"]) for pick in (max, min))
    return Caption(
        Title("Double descent", f"n = {s['n']}, noise {s['noise']:g}, penalty {s['penalty']:g}"),
        f"Median risk is highest at p = {worst['width']:,}, {nearest(worst['test'])}, and "
        f"lowest at p = {best['width']:,}, {nearest(best['test'])}.",
        "width train test norm",
        "The penalty keeps the fit from passing through every row, and so lowers the peak at p = n."
        if s["penalty"]
        else "From p = n on, the sample is fitted exactly. "
        "More features do it with smaller weights.",
    )


_CAPTIONS: dict[str, Callable[[Lesson, Settings, Rows], Caption]] = {
    "decompose": known_world,
    "empirical_risk": _empirical_risk,
    "degree_gap": _degree_gap,
    "learning_curve": _learning_curve,
    "ridge_path": _ridge_path,
    "random_labels": _random_labels,
    "no_free_lunch": _no_free_lunch,
    "best_of": _best_of,
    "finite_class": _finite_class,
    "basic_inequality": _basic_inequality,
    "likelihood_and_prior": _likelihood_and_prior,
    "double_descent": _double_descent,
}
