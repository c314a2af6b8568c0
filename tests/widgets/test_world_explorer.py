import asyncio
import gc
import io
import itertools
import weakref

import ipywidgets
import matplotlib
import numpy as np
import pytest
from IPython.core.error import UsageError
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

import erm_magic as erm
from erm_magic import theory
from erm_magic.core.theory.families import FAMILIES
from erm_magic.core.theory.verdicts import regime
from erm_magic.notebook.explore import read_line
from erm_magic.views.panels import compose
from erm_widgets.guide import TOUR
from erm_widgets.worlds import VIEWS


def limits(explorer):
    return [(ax.get_xlim(), ax.get_ylim()) for ax in explorer.figure.axes]


def test_the_report_is_what_the_function_returns(explore):
    explorer = explore()
    assert explorer.report == theory.decompose()
    explorer.degree, explorer.n, explorer.steps = 7, 123, None
    assert explorer.report == theory.decompose(capacity=7, n=123)
    saved = explorer.report.to_dict()["decomposition"]
    terms = ("floor", "approximation", "estimation", "optimization")
    assert sum(saved[term] for term in terms) == pytest.approx(saved["risk"], abs=1e-9)


@pytest.mark.parametrize("view", VIEWS)
def test_each_slider_sets_its_trait_and_changes_the_picture_but_not_the_axes(
    explore, pictures, view
):
    explorer = explore(view=view)
    axes = limits(explorer)
    for name, control in explorer.controls.items():
        if isinstance(control, ipywidgets.SelectionSlider):
            for index in sorted({0, len(control.options) - 1} - {control.index}):
                before = getattr(explorer, name), pictures(explorer)
                control.index = index
                assert getattr(explorer, name) != before[0]
                assert pictures(explorer) != before[1]
            main = -1 if view == "decomposition" else 0
            assert limits(explorer)[main] == axes[main]


def test_every_choice_of_every_menu_draws(explore, pictures):
    explorer = explore(draws=3)
    for name in ("split", "against", "tails", "world", "family", "view"):
        for index in range(1, len(explorer.controls[name].options)):
            before = pictures(explorer)
            explorer.controls[name].index = index
            assert pictures(explorer) != before, (name, index)
        explorer.update(**{"against": "capacity"} if name == "against" else {})


def test_a_trait_moves_its_slider_even_between_the_usual_values(explore):
    explorer = explore()
    explorer.n = 77
    assert explorer.controls["n"].value == "77"
    explorer.controls["n"].index += 1
    assert explorer.n == 100


def test_traits_set_together_are_all_kept_and_can_be_observed(explore):
    explorer, seen = explore(), []
    explorer.observe(lambda change: seen.append(change.new), "penalty")
    with explorer.hold_trait_notifications():
        explorer.family, explorer.capacity = "ridge", 6
    assert (explorer.capacity, explorer.report.lesson.settings["capacity"]) == (6, 6)
    assert seen == [FAMILIES["ridge"].penalty]


def test_an_observer_may_set_another_trait(explore):
    explorer = explore()
    explorer.observe(lambda change: setattr(explorer, "n", 10 * change.new), "capacity")
    explorer.controls["capacity"].index = 6
    assert explorer.report == theory.decompose(capacity=6, n=60)
    assert explorer.controls["n"].value == "60"


def test_a_family_shows_only_its_own_sliders(explore):
    explorer = explore(against="steps")
    explorer.family = "tree"
    assert explorer.controls.keys().isdisjoint({"steps", "penalty"})
    assert (explorer.controls["capacity"].description, explorer.against) == ("depth", "capacity")


@pytest.mark.parametrize(
    ("name", "value"),
    [("capacity", 99), ("n", "many"), ("world", "flat"), ("penalty", 1), ("epsilon", 0.1)],
)
def test_a_refused_value_changes_nothing(explore, pictures, name, value):
    explorer = explore()
    before = getattr(explorer, name), pictures(explorer)
    with pytest.raises(erm.InputError):
        setattr(explorer, name, value)
    assert (getattr(explorer, name), pictures(explorer)) == before


def test_resampling_draws_other_samples(explore, buttons):
    explorer = explore()
    buttons(explorer)["Resample"].click()
    assert explorer.report == theory.decompose(seed=1)


def test_a_function_of_ones_own_joins_the_menu(explore):
    def target(x):
        return np.abs(x)

    explorer = explore(world=target, capacity=0)
    assert explorer.report.lesson.values["approximation"] == pytest.approx(1 / 12)
    explorer.world = "sine"
    explorer.controls["world"].value = "your function"
    assert explorer.world is target


def test_a_slow_family_is_coarse_at_once_and_then_final(explore):
    explorer = explore()
    with explorer._turn:
        explorer.family = "tree"
        assert explorer.busy
        assert explorer.report.lesson.settings["draws"] == 3
        explorer.capacity = 5
    assert explorer.wait().report == theory.decompose(family="tree", capacity=5)
    assert not explorer.busy


def test_abandoned_work_never_replaces_a_later_picture(explore):
    explorer = explore(family="lasso")
    explorer.family = "polynomial"
    assert explorer.wait().report == theory.decompose()


def test_redrawing_leaves_no_trace_of_earlier_frames(explore, pictures):
    moved = explore(capacity=9, noise=0.5)
    moved.update(capacity=3, noise=0.2)
    assert pictures(moved) == pictures(explore())


def test_the_picture_is_transparent_and_ignores_the_users_style(explore, pictures):
    plain, figures = pictures(explore()), pyplot.get_fignums()
    with matplotlib.style.context("dark_background"):
        style = dict(matplotlib.rcParams)
        assert pictures(explore()) == plain
        assert dict(matplotlib.rcParams) == style
    assert Image.open(io.BytesIO(plain[0])).convert("RGBA").getpixel((0, 0))[3] == 0
    assert pyplot.get_fignums() == figures


def test_two_explorers_do_not_interfere(explore, pictures):
    first, second = explore(), explore()
    before = pictures(second), second.report
    first.update(capacity=9, n=250)
    assert (pictures(second), second.report, second.capacity) == (*before, 3)
    first.close()
    second.capacity = 4
    assert pictures(second) != before[0]


def test_closing_frees_the_explorer_and_every_widget():
    def live():
        gc.collect()
        return sum(issubclass(type(thing), ipywidgets.Widget) for thing in gc.get_objects())

    before, explorer = live(), erm.explore()
    for view in VIEWS[::-1]:
        explorer.view = view
    explorer.family = "tree"
    thread, reference = explorer._job.thread, weakref.ref(explorer)
    explorer.close()
    thread.join()
    del explorer
    assert live() <= before
    assert reference() is None


def test_a_saved_notebook_keeps_the_latest_picture(execute):
    notebook = execute(
        "%load_ext erm_magic",
        "explorer = %erm_explore\nexplorer",
        "explorer.update(capacity=8, n=250)",
        store_widget_state=False,
    )
    widget, copy = notebook.cells[1].outputs[-2:]
    assert "application/vnd.jupyter.widget-view+json" in widget.data
    assert "degree" not in str(widget.data)
    assert "image/png" in copy.data.keys() - widget.data.keys()
    assert "<details" not in copy.data["text/html"]
    assert "degree 8, n = 250" in copy.data["text/plain"]
    assert "data:image/png;base64,iVBOR" in copy.data["text/html"]


def labels(ax):
    return {text.get_text(): text for text in ax.texts}


def test_it_opens_on_a_u_whose_sides_are_named(explore):
    explorer = explore()
    risks = explorer.report.lesson.table["risk"]
    assert min(risks[0], risks[-1]) > 5 * risks[explorer.capacity]
    fit, *others = explorer.figure.axes
    assert all(fit.get_position().width > ax.get_position().width for ax in others)
    for family, order in (("polynomial", 1), ("knn", -1)):
        explorer.family = family
        named = labels(explorer.wait().figure.axes[-1])
        under, over = (named[name].get_position()[0] for name in ("underfitting", "overfitting"))
        assert order * (over - under) > 0.25


def test_the_wildest_fit_is_drawn_and_marked_where_it_leaves_the_frame(explore, words):
    explorer = explore(capacity=15)
    fit = explorer.figure.axes[0]
    assert "wildest of 40" in labels(fit)
    arrows = [line for line in fit.lines if line.get_marker() in ("^", "v")]
    assert {y for line in arrows for y in line.get_ydata()} == set(fit.get_ylim())
    assert "A typical sample's risk" in words(explorer)
    explorer.capacity = 3
    assert "wildest of 40" not in labels(explorer.figure.axes[0])


def test_vast_terms_that_cancel_are_printed_as_one(explore, words):
    explorer = explore(capacity=15, steps=100)
    assert "saves the pale area + 0.063 ■ mean risk" in words(explorer)
    assert words(explorer).endswith("= 0.103")


def test_the_plane_is_shaded_where_the_fit_predicts_class_one(explore):
    [region] = explore(world="disc", n=150, capacity=2, draws=3).figure.axes[0].patches
    assert region.get_path().contains_points([(0, 0), (0.9, 0.9)]).tolist() == [True, False]


def test_a_slider_whose_stops_change_is_a_new_slider(explore):
    explorer = explore(draws=3)
    degree, rows = explorer.controls["capacity"], explorer.controls["n"]
    explorer.family = "tree"
    assert degree.comm is None
    assert explorer.controls["capacity"].options[-1] == "10"
    assert explorer.controls["n"] is rows


def test_each_step_of_the_tour_starts_afresh_and_its_advice_comes_true(explore, buttons, words):
    explorer = explore(world="xor", family="knn", tails="heavy", draws=3)

    def verdict(**changes):
        explorer.update(**changes)
        lesson = explorer.report.lesson
        return regime(lesson.values, lesson.settings, lesson.to_rows())

    for label, opening, moves in (
        ("1. too simple", "underfitting", [({"capacity": 3}, "good")]),
        ("2. too flexible", "overfitting", []),
        ("3. add data", "overfitting", [({"n": 1000}, "good")]),
        (
            "4. regularise",
            "overfitting",
            [({"penalty": 0.01}, "balanced"), ({"penalty": 100}, "underfitting")],
        ),
        (
            "5. stop early",
            "underfitting",
            [({"steps": 3000}, "balanced"), ({"steps": None}, "overfitting")],
        ),
    ):
        buttons(explorer)[label].click()
        assert verdict() == opening
        assert [verdict(**changes) for changes, _ in moves] == [found for _, found in moves]
        assert TOUR[label[3:]].text in words(explorer)
    explorer.tour("double descent")
    assert explorer.report.lesson.topic == "double_descent"
    explorer.view = "basic inequality"
    assert "“Careful” always loses 1" in words(explorer)


def test_play_runs_through_a_slider(explore, buttons):
    explorer, seen = explore(), []
    explorer.observe(lambda change: seen.append(change.new), "n")
    buttons(explorer)["► Play sample size"].click()
    assert (seen[0], seen[-1], len(seen), explorer.against) == (10, 1000, 12, "n")
    explorer.family = "knn"
    assert "► Play steps" not in buttons(explorer)


def test_moving_another_control_stops_the_playing(explore, buttons):
    async def play():
        buttons(explorer)["► Play steps"].click()
        assert "■ Stop steps" in buttons(explorer)
        while explorer.steps < 3:
            await asyncio.sleep(0)
        explorer.controls["capacity"].index = 5
        assert "► Play steps" in buttons(explorer)
        assert explorer._player._timer.cancelled()

    explorer = explore()
    asyncio.run(play())


def test_cancelled_refining_says_so_and_can_be_resumed(explore, buttons, words):
    explorer = explore(draws=5)
    with explorer._turn:
        explorer.family = "knn"
        buttons(explorer)["Cancel"].click()
    assert "Cancelled" in explorer.wait().stopped
    assert "over 3 samples" in words(explorer)
    buttons(explorer)["Resume"].click()
    assert explorer.wait().report == theory.decompose(family="knn", draws=5)
    assert "Cancelled" not in words(explorer)


@pytest.mark.parametrize("view", VIEWS)
def test_controls_have_names_and_pictures_descriptions(explore, view):
    explorer = explore(view=view)
    assert all(control.description for control in explorer.controls.values())
    assert all(len(image.tooltip) > 40 for image in explorer.children[2].children)


@pytest.mark.parametrize(
    "settings",
    [
        *({"view": view} for view in VIEWS),
        {"capacity": 15, "steps": 100},
        {"capacity": 12, "against": "n", "split": "bias-variance"},
        {"family": "random features", "world": "xor", "steps": 10, "draws": 3},
    ],
    ids=str,
)
def test_no_label_touches_another_or_leaves_its_panel(explore, settings):
    for panel in explore(**settings).wait()._screen.scene.panels:
        figure = compose([panel])
        renderer, [ax] = FigureCanvasAgg(figure).get_renderer(), figure.axes
        boxes = [text.get_window_extent(renderer) for text in ax.texts if text.get_text()]
        assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("--view double descent", '--view "double descent"'),
        ("--view likelihood and prior --n 20", '--view "likelihood and prior"'),
        ("--family random features", '--family "random features"'),
    ],
)
def test_a_name_with_spaces_is_told_to_take_quotes(line, name):
    with pytest.raises(UsageError, match=name):
        read_line(line, {})
