"""The excess-risk explorer: traits, layout and redraws over the shared computation."""

from typing import Any

from erm_magic.core.errors import InputError
from erm_widgets.explorer import Explorer
from erm_widgets.worlds import WorldExplorer

__all__ = ["Explorer", "WorldExplorer", "explore"]


def explore(model: Any = None, X: Any = None, y: Any = None, **settings: Any) -> Explorer:
    """Return a widget that takes the risk apart, for a known world or for your own model."""
    if model is None and X is None and y is None:
        return WorldExplorer(**{key: value for key, value in settings.items() if value is not None})
    raise InputError("Exploring your own model needs model, X and y.")
