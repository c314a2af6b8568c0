"""Real sliders, moved with the mouse."""

from functools import partial

import pytest
from playwright.sync_api import expect

OWN_MODEL = """\
import time
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

class Slow(DecisionTreeRegressor):
    def fit(self, X, y):
        time.sleep(0 if self.max_depth == 4 else 5)
        return super().fit(X, y)

X, y = make_friedman1(200, noise=1, random_state=0)
%erm_explore Slow(max_depth=4) X y"""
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
        ".length === 3"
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


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_sliders_redraw_and_the_saved_notebook_keeps_the_last_picture(open_notebook, app):
    editor = open_notebook(["%load_ext erm_magic", "%erm_explore"], app=app)
    editor.run_all()
    page = editor.page
    for label in ("degree", "sample size", "noise", "steps"):
        changes_the_picture(page, partial(drag, page, label, 1))
    changes_the_picture(page, page.get_by_role("button", name="Resample").click)

    drag(page, "degree", 11)
    settings = "degree 15, n = 40, noise 0.25, 300 steps"
    expect(page.locator("summary", has_text="Saved picture")).to_contain_text(settings)

    saved = editor.save()
    assert [output.output_type for output in saved.cells[1].outputs] == ["display_data"] * 2
    page = open_notebook(saved, app=app).page
    page.get_by_text(settings).click()
    expect(page.get_by_alt_text("The explorer")).to_be_visible()
    assert page.get_by_alt_text("The explorer").evaluate("image => image.naturalWidth") > 1000


def test_a_slow_family_refines_itself_and_all_fits_a_narrow_dark_pane(open_notebook):
    editor = open_notebook(["%load_ext erm_magic", "%erm_explore"], app="notebook", theme="dark")
    editor.run_all()
    page = editor.page
    page.locator("select", has_text="lasso").select_option("tree")
    expect(page.locator("summary", has_text="Saved picture")).to_contain_text("Tree on sine")
    expect(page.locator(".widget-html")).to_contain_text("over 40 samples")
    page.set_viewport_size({"width": 400, "height": 1400})
    page.wait_for_function(
        "[...document.querySelectorAll('.jp-OutputArea .jupyter-widgets')]"
        ".every(widget => widget.getBoundingClientRect().right <= innerWidth)"
    )
    assert min(image.bounding_box()["width"] for image in page.locator(".widget-image").all()) > 180


def test_own_model_answers_during_refits_which_can_be_cancelled(open_notebook):
    editor = open_notebook(["%load_ext erm_magic", OWN_MODEL])
    editor.run_all()
    page = editor.page
    expect(page.locator(".widget-html")).to_contain_text("With max_depth=4 and 200 rows")
    expect(page.locator(".widget-hprogress")).to_be_visible()
    changes_the_picture(page, partial(drag, page, "training rows", 1))
    expect(page.locator(".widget-html")).to_contain_text("300 rows, MSE is forecast")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".widget-hprogress")).to_be_hidden()
    expect(page.locator(".widget-html")).to_contain_text("Provisional")
