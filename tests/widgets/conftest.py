import html
import re

import ipywidgets
import pytest

import erm_magic as erm


@pytest.fixture
def explore():
    """Open explorers, and close them afterwards."""
    opened = []

    def explore(*args, **settings):
        opened.append(erm.explore(*args, **settings))
        return opened[-1]

    yield explore
    for explorer in opened:
        explorer.close()


@pytest.fixture
def pictures():
    """Return the PNGs that an explorer shows."""
    return lambda explorer: [bytes(image.value) for image in explorer.children[2].children]


def _visible(widget):
    if widget.layout.display != "none":
        yield widget
        for child in getattr(widget, "children", ()):
            yield from _visible(child)


@pytest.fixture
def buttons():
    """Return the buttons that an explorer shows, by label."""
    return lambda explorer: {
        w.description: w for w in _visible(explorer) if isinstance(w, ipywidgets.Button)
    }


@pytest.fixture
def words():
    """Return the text that an explorer shows."""

    def words(explorer):
        shown = " ".join(w.value for w in _visible(explorer) if isinstance(w, ipywidgets.HTML))
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", shown)).split())

    return words
