import gc
import io
import weakref

import ipywidgets
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import erm_magic as erm
from erm_magic import theory
from erm_magic.core.theory.families import FAMILIES
from erm_widgets.worlds import VIEWS


def shown(explorer):
    boxes = explorer.children[:2]
    return {
        name: control
        for name, control in explorer.controls.items()
        if any(control in box.children for box in boxes)
    }


def limits(explorer):
    return [(ax.get_xlim(), ax.get_ylim()) for ax in explorer.figure.axes]


def test_the_report_is_what_the_function_returns(explore):
    explorer = explore()
    assert explorer.report == theory.decompose(steps=100)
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
    for name, control in shown(explorer).items():
        if isinstance(control, ipywidgets.SelectionSlider):
            for index in sorted({0, len(control.options) - 1} - {control.index}):
                before = getattr(explorer, name), pictures(explorer)
                control.index = index
                assert getattr(explorer, name) != before[0]
                assert pictures(explorer) != before[1]
            assert limits(explorer)[-1] == axes[-1]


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
    assert seen == [FAMILIES["ridge"].default.penalty]


def test_an_observer_may_set_another_trait(explore):
    explorer = explore()
    explorer.observe(lambda change: setattr(explorer, "n", 10 * change.new), "capacity")
    explorer.controls["capacity"].index = 6
    assert explorer.report == theory.decompose(capacity=6, n=60, steps=100)
    assert explorer.controls["n"].value == "60"


def test_a_family_shows_only_its_own_sliders(explore):
    explorer = explore(against="steps")
    explorer.family = "tree"
    assert shown(explorer).keys().isdisjoint({"steps", "penalty"})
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


def test_resampling_draws_other_samples(explore):
    explorer = explore()
    explorer.children[0].children[-1].click()
    assert explorer.report == theory.decompose(steps=100, seed=1)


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
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= widget.data.keys()
    assert "degree 8, n = 250" in copy.data["text/plain"]
    assert "data:image/png;base64,iVBOR" in copy.data["text/html"]
