"""The excess-risk explorer: traits, layout and redraws over the shared computation."""

from inspect import signature
from typing import Any

from erm_magic.core.errors import InputError
from erm_widgets.explorer import Explorer
from erm_widgets.models import ModelExplorer
from erm_widgets.worlds import WorldExplorer

__all__ = ["Explorer", "ModelExplorer", "WorldExplorer", "explore"]


def explore(
    model: Any = None, X: Any = None, y: Any = None, *, param: str | None = None, **settings: Any
) -> Explorer:
    """Return a widget that takes the risk apart, in a known world or for your own model.

    Parameters
    ----------
    model, X, y : optional
        A scikit-learn-compatible model and its rows. Only clones are refitted, in the background.
    param : str, optional
        The model's parameter to put on a slider. By default, the one that sets its capacity.
    **settings
        Without a model: ``view``, and the arguments of `erm_magic.theory.decompose`. With one:
        the parameter's ``values``, and ``metric``, ``cv``, ``groups``, ``fixes``,
        ``random_state``, ``n_jobs`` and ``time_budget`` as in `erm_magic.diagnose`.

    Returns
    -------
    Explorer
        Its settings are traits; ``report`` and ``figure`` give the current view.

    Examples
    --------
    >>> explorer = explore(n=1000)
    >>> explorer.capacity = 1
    >>> round(explorer.report.lesson.values["approximation"], 3)
    0.165
    >>> explorer.close()
    """
    given = [part is not None for part in (model, X, y)]
    if param is None and not any(given):
        return WorldExplorer(**settings)
    if not all(given):
        raise InputError("To explore your own model, pass it together with its X and y.")
    options = list(signature(ModelExplorer.__init__).parameters)[4:]
    for name in settings.keys() - options:
        raise InputError(f"{name} does not apply to your own model. Use {', '.join(options)}.")
    return ModelExplorer(model, X, y, param=param, **settings)
