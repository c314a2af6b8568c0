"""Which of a model's parameters sets its capacity, and which values are worth a look."""

from numbers import Real
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.refit import settings_for

_MOST_VALUES = 20
_LEAVES = (2, 4, 8, 16, 64, 256)
# In order of preference. None stands for a range around the model's own value.
_USUAL: dict[str, tuple[Any, ...] | None] = {
    "degree": None,
    "n_knots": (2, 3, 5, 8, 12, 20),
    "n_neighbors": (1, 2, 5, 10, 20, 40),
    "hidden_layer_sizes": None,
    "max_leaf_nodes": _LEAVES,
    "num_leaves": _LEAVES,
    "max_depth": (1, 2, 3, 5, 8, 12),
    "C": None,
    "alpha": None,
    "n_components": None,
    "n_estimators": None,
    "var_smoothing": (1e-9, 1e-7, 1e-5, 1e-3, 1e-1, 1.0),
    "reg_param": (0.0, 0.01, 0.1, 0.3, 0.6, 0.9),
}
# The rest shape a step that only prepares the data: an imputer's neighbours, say.
_OF_TRANSFORMERS = ("degree", "n_knots", "n_components")
# With more columns than this, each further degree multiplies the features many times over.
_FEW_COLUMNS = 3


def capacity_range(
    model: Any, *, columns: int, param: str | None = None, values: Any = None
) -> tuple[str | None, list[Any]]:
    """Return a parameter and its values, the model's own among them; None if nothing suits.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> capacity_range(DecisionTreeRegressor(), columns=5)
    ('max_depth', [1, 2, 3, 5, 8, 12, None])
    """
    params = model.get_params()
    if param is None:
        found = (k for name in _USUAL for k in reversed(params) if _sets_capacity(model, k, name))
        if (param := next(found, None)) is None:
            if values is not None:
                raise InputError("values needs a parameter to vary. Pass param='max_depth', say.")
            return None, [None]
    elif param not in params and len(full := [k for k in params if k.endswith(f"__{param}")]) == 1:
        param = full[0]
    given = [
        setting[param] for setting in settings_for(model, param, [0] if values is None else values)
    ]
    own = params[param].item() if isinstance(params[param], np.generic) else params[param]
    given = _around(param, own, columns) if values is None else given
    if len(given) > _MOST_VALUES:
        raise InputError(f"values must hold at most {_MOST_VALUES}; got {len(given)}. Pass fewer.")
    given = [value for i, value in enumerate([own, *given]) if value not in [own, *given][:i]]
    if all(isinstance(value, Real | tuple | None) for value in given) and not isinstance(own, str):
        given.sort(key=_size)
    return param, given


def _size(value: Any) -> float:
    """Order values by size. None and -1 both mean that there is no limit."""
    return (
        float("inf") if value in (None, -1) else sum(value) if isinstance(value, tuple) else value
    )


def _sets_capacity(model: Any, key: str, name: str) -> bool:
    path, _, last = key.rpartition("__")
    if last != name:
        return False
    owner = model.get_params()[path] if path else model
    siblings = owner.get_params(deep=False)
    if isinstance(siblings[name], str) or (siblings[name] is None and name != "max_depth"):
        return False
    if name == "degree":
        return "n_knots" not in siblings and siblings.get("kernel", "poly") == "poly"
    return hasattr(owner, "predict") or name in _OF_TRANSFORMERS


def _around(param: str, own: Any, columns: int) -> list[Any]:
    name = param.rpartition("__")[2]
    if usual := _USUAL.get(name):
        return list(usual)
    if name == "degree" and isinstance(own, int):
        most = 12 if columns == 1 else 6 if columns <= _FEW_COLUMNS else 3 if columns <= 12 else 2
        return [degree for degree in (1, 2, 3, 4, 6, 9, 12) if degree <= max(most, own)]
    if name == "hidden_layer_sizes":
        layers = [own] if isinstance(own, int) else own
        return [tuple(max(1, int(width * f)) for width in layers) for f in (1 / 32, 1 / 8, 0.5, 2)]
    if isinstance(own, bool):
        return [False, True]
    if isinstance(own, float | int) and (name in ("C", "alpha", "gamma") or isinstance(own, float)):
        # Large values of C make a support vector machine very slow, and change little.
        powers = range(-3, 3 if name == "C" else 4)
        base = 10.0 if name in ("C", "alpha", "gamma") else 2.0
        return [float(f"{(own or 1) * base**k:.3g}") for k in powers if k]
    if isinstance(own, int):
        factors = (1 / 16, 1 / 4, 0.5, 2, 4) if own > 4 else (0.5, 2, 4, 8, 16, 32)
        return [max(1, int(own * factor)) for factor in factors]
    raise InputError(f"Cannot choose values around this {param}. Pass values=[...] too.")
