"""Real sliders, moved with the mouse."""

import json
from functools import partial

from playwright.sync_api import expect

OWN_MODEL = """\
import os, time
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

class Slow(DecisionTreeRegressor):
    def fit(self, X, y):
        while self.max_depth != 4 and not os.path.exists(GATE):
            time.sleep(0.05)
        return super().fit(X, y)

X, y = make_friedman1(200, noise=1, random_state=0)
%erm_explore Slow(max_depth=4) X y --values [2] --cv 3 --n-jobs 1 --fixes False"""
# A label that says what the kernel holds: each control's value, its ends and how many stops it has.
MIRRORED = """\
import json, ipywidgets, erm_magic
explorer, mirror = erm_magic.explore(draws=3), ipywidgets.Label()

def tell(_):
    state = explorer.trait_values()
    mirror.value = json.dumps({
        knob.label: {"menu": knob.menu, "at": knob.name(state[name]),
                     "stops": [knob.name(value) for value in knob.values]}
        for name, knob in explorer._knobs().items()
    })

explorer.observe(tell, explorer.trait_names(setting=True))
tell(None)
display(mirror.add_class("mirror"), explorer)"""
HOLDS = """([label, at]) =>
    JSON.parse(document.querySelector('.mirror').textContent)[label]?.at === at"""
# The middle of a slider's handle and the ends of its track, once it shows this value and range.
GRIP = """([label, at, last]) => {
    const slider = [...document.querySelectorAll('.widget-slider')].find(slider =>
        slider.querySelector('label').textContent === label
        && slider.querySelector('.widget-readout').textContent === at
        && +slider.querySelector('.noUi-handle')?.ariaValueMax === last);
    if (!slider || slider.getAnimations({subtree: true}).length) return false;
    const [handle, track] = ['.noUi-handle', '.noUi-base'].map(
        part => slider.querySelector(part).getBoundingClientRect());
    return [handle.x + handle.width / 2, handle.y + handle.height / 2, track.left, track.right];
}"""
# Give the output VS Code's class, white background and theme variable, and see what comes of them.
AS_IN_VS_CODE = """explorer => {
    const output = explorer.parentElement;
    output.classList.add('cell-output-ipywidget-background');
    output.style.cssText += 'background: white; --vscode-editor-foreground: rgb(1, 2, 3)';
    const words = explorer.querySelector('[role=cell]');
    return [getComputedStyle(output).backgroundColor, getComputedStyle(words).color];
}"""
PIXELS = """images => images.map(image => {
    const canvas = new OffscreenCanvas(image.naturalWidth || 1, image.naturalHeight || 1);
    const context = canvas.getContext('2d');
    context.drawImage(image, 0, 0);
    const {data} = context.getImageData(0, 0, canvas.width, canvas.height);
    return data.reduce((hash, byte) => (hash * 31 + byte) % 1000003, 0);
})"""


def drag(page, label, steps):
    slider = page.locator(".widget-slider", has=page.get_by_text(label, exact=True))
    handle, track = slider.locator(".noUi-handle"), slider.locator(".noUi-base").bounding_box()
    handle.hover()
    box, step = handle.bounding_box(), track["width"] / float(handle.get_attribute("aria-valuemax"))
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + steps * step, box["y"], steps=steps)
    page.mouse.up()


def pixels(page):
    page.wait_for_function(
        "[...document.querySelectorAll('.widget-image')].filter(i => i.complete && i.naturalWidth)"
        ".length === 2"
    )
    return page.locator(".widget-image").evaluate_all(PIXELS)


def changes_the_picture(page, action):
    before = pixels(page)
    action()
    page.wait_for_function(
        f"before => ({PIXELS})([...document.querySelectorAll('.widget-image')])"
        ".every((hash, i) => hash && hash !== before[i])",
        arg=before,
    )


def held(page):
    return json.loads(page.locator(".mirror").text_content())


def drag_all_to_both_ends(page):
    for label, control in held(page).items():
        at, stops = control["at"], control["stops"]
        if control["menu"]:
            continue
        ends = [stops[0], stops[-1]] if at == stops[-1] else [stops[-1], stops[0]]
        grip = page.wait_for_function(GRIP, arg=[label, at, len(stops) - 1])
        x, y, left, right = grip.json_value()
        page.mouse.move(x, y)
        page.mouse.down()
        for end in ends:
            page.mouse.move(left - 20 if end == stops[0] else right + 20, y)
            page.wait_for_function(HOLDS, arg=[label, end])
        page.mouse.up()
        page.wait_for_function(GRIP, arg=[label, end, len(stops) - 1])


def test_every_slider_reaches_both_ends_after_every_choice_of_every_menu(open_notebook):
    editor = open_notebook([MIRRORED], app="notebook")
    editor.run_all()
    page, errors = editor.page, []
    page.on("pageerror", lambda error: errors.append(error))
    page.get_by_role("button", name="More settings").click()
    for label in ("Noise", "Split the risk into", "Plot against", "World", "Model", "View"):
        # Each menu ends where it began, so the plane is left for the line again.
        first, *others = held(page)[label]["stops"]
        for choice in [*others, first]:
            page.get_by_label(label, exact=True).select_option(choice)
            page.wait_for_function(HOLDS, arg=[label, choice])
            drag_all_to_both_ends(page)
    assert held(page)["degree"]["stops"][-1] == "15"
    assert errors == []


def shows_one_picture(page, label):
    expect(page.locator(".erm-saved")).to_contain_text(label)
    expect(page.locator(".jp-OutputArea img:visible")).to_have_count(1)
    expect(page.get_by_alt_text("The fits over the sample")).to_be_visible()


def test_sliders_redraw_and_a_reader_without_the_kernel_sees_the_last_picture(open_notebook):
    editor = open_notebook(["%load_ext erm_magic", "%erm_explore --steps 100"])
    editor.run_all()
    page = editor.page
    for label in ("degree", "sample size", "noise", "steps"):
        changes_the_picture(page, partial(drag, page, label, 1))
    changes_the_picture(page, page.get_by_role("button", name="Resample").click)
    drag(page, "degree", 11)
    settings = "degree 15, n = 40, noise 0.25, 300 steps"
    expect(page.locator(".erm-saved")).to_contain_text(settings)
    expect(page.locator(".erm-saved")).to_be_hidden()
    saved = editor.save()

    # A reloaded page shows the live picture alone, and it follows the sliders.
    page.reload()
    page.wait_for_selector("#jupyterlab-splash", state="detached")
    changes_the_picture(page, page.get_by_role("button", name="1. too simple").click)
    expect(page.get_by_role("img", name="Underfitting")).to_be_visible()
    expect(page.locator(".erm-saved")).to_be_hidden()
    page.close()

    shows_one_picture(open_notebook(saved, app="notebook").page, settings)
    page = open_notebook(saved, app="notebook", trusted=True).page
    shows_one_picture(page, settings)
    expect(page.get_by_text("model not found")).to_be_attached()
    expect(page.get_by_text("model not found")).to_be_hidden()


def test_a_slow_family_plays_by_named_controls_and_all_fits_a_narrow_dark_pane(open_notebook):
    editor = open_notebook(["%load_ext erm_magic", "%erm_explore"], app="notebook", theme="dark")
    editor.run_all()
    page = editor.page
    page.get_by_label("Model").select_option("tree")
    expect(page.locator(".erm-saved")).to_contain_text("Tree on sine")
    expect(page.locator(".erm-explorer")).to_contain_text("over 40 samples")
    page.get_by_role("button", name="More settings").click()
    page.get_by_label("Menus for sliders").check()
    page.get_by_role("button", name="Play sample size").click()
    expect(page.get_by_role("combobox", name="sample size")).to_have_value("1000")
    assert page.locator(".erm-explorer").evaluate(AS_IN_VS_CODE) == [
        "rgba(0, 0, 0, 0)",
        "rgb(1, 2, 3)",
    ]
    page.set_viewport_size({"width": 400, "height": 1400})
    page.wait_for_function(
        "[...document.querySelectorAll('.jp-OutputArea .jupyter-widgets')]"
        ".every(widget => widget.getBoundingClientRect().right <= innerWidth)"
    )
    assert min(image.bounding_box()["width"] for image in page.locator(".widget-image").all()) > 180


def test_own_model_answers_during_refits_which_can_be_cancelled_and_resumed(
    open_notebook, tmp_path
):
    gate = tmp_path / "gate"
    editor = open_notebook([f"%load_ext erm_magic\nGATE = {str(gate)!r}", OWN_MODEL])
    editor.run_all()
    page = editor.page
    expect(page.locator(".erm-explorer")).to_contain_text("With max_depth=4 and 200 rows")
    expect(page.locator(".widget-hprogress")).to_be_visible()
    changes_the_picture(page, partial(drag, page, "training rows", 1))
    expect(page.locator(".erm-explorer")).to_contain_text("300 rows, MSE is forecast")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".widget-hprogress")).to_be_hidden()
    expect(page.locator(".erm-explorer")).to_contain_text("Provisional")
    gate.touch()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".erm-explorer")).not_to_contain_text("Provisional")
    expect(page.locator(".erm-explorer")).to_contain_text("clone(model).set_params(max_depth=4)")
