"""An expression as a program to paste: its imports, and lines that fit a cell."""

import ast
import re
from collections.abc import Mapping
from typing import Any

_MODULES = {
    "catboost": r"CatBoost\w+",
    "lightgbm": r"LGBM\w+",
    "sklearn.base": "clone",
    "sklearn.compose": "TransformedTargetRegressor|make_column_transformer",
    "sklearn.ensemble": r"(ExtraTrees|HistGradientBoosting|RandomForest)\w+",
    "sklearn.impute": "SimpleImputer",
    "sklearn.linear_model": "LassoCV|LogisticRegression|RidgeCV",
    "sklearn.pipeline": "make_pipeline",
    "sklearn.preprocessing": r"\w+Scaler|OneHotEncoder|PolynomialFeatures|SplineTransformer",
    "sklearn.svm": "SV[CR]",
    "xgboost": r"XGB\w+",
}
_WIDTH = 88


def arguments(setting: Mapping[str, Any]) -> str:
    """Return keyword arguments, also for a step whose name is no identifier.

    >>> arguments({"C": 1, "my svm__C": 2})
    "C=1, **{'my svm__C': 2}"
    """
    plain = [f"{name}={value!r}" for name, value in setting.items() if name.isidentifier()]
    odd = {name: value for name, value in setting.items() if not name.isidentifier()}
    return ", ".join(plain + [f"**{odd!r}"] * bool(odd))


def program(expression: str, *, resamples: bool = False) -> str:
    """Return the code that binds ``candidate``. A pipeline that ``resamples`` is imblearn's.

    >>> print(program("clone(model).set_params(C=2)"))
    from sklearn.base import clone
    candidate = clone(model).set_params(C=2)
    """
    tree, lines = ast.parse(expression, mode="eval").body, []
    used = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})
    for module, known in _MODULES.items():
        if names := ", ".join(name for name in used if re.fullmatch(known, name)):
            home = "imblearn.pipeline" if resamples and names == "make_pipeline" else module
            lines.append(f"from {home} import {names}")
    return "\n".join([*lines, _wrapped("candidate = ", tree, "")])


def built(source: str, model: Any) -> Any:
    """Run a candidate's code, so that what is measured is what the user would paste."""
    scope = {"model": model}
    exec(source, scope)
    return scope["candidate"]


def _wrapped(start: str, node: ast.expr, indent: str) -> str:
    """Return one line, or if that is too long, a call or a list with a line for each part."""
    line = f"{indent}{start}{ast.unparse(node)}"
    if len(line) < _WIDTH or not isinstance(node, ast.Call | ast.List | ast.Tuple):
        return line
    if isinstance(node, ast.Call):
        opening, closing, parts = f"{ast.unparse(node.func)}(", ")", [("", a) for a in node.args]
        parts += [(f"{k.arg}=" if k.arg else "**", k.value) for k in node.keywords]
    else:
        opening, closing = ("[", "]") if isinstance(node, ast.List) else ("(", ")")
        parts = [("", item) for item in node.elts]
    inner = ", ".join(name + ast.unparse(part) for name, part in parts)
    if len(indent + inner) + 4 < _WIDTH:
        lines = [f"{indent}    {inner}"]
    else:
        lines = [f"{_wrapped(name, part, indent + '    ')}," for name, part in parts]
    return "\n".join([f"{indent}{start}{opening}", *lines, indent + closing])
