"""What a card calls a model: the user's name for it, or only what sets it apart from the others."""

import re
from collections import Counter
from collections.abc import Sequence

from erm_magic.core.results.evaluation import UNTRACED, Evaluation

_ARROW = " → "
_SETTING = re.compile(r"(\w+)=((?:\([^()]*\)|[^,()])+)")
_WEIGHTS = re.compile(r"Blend of .* \(([\d., e-]+)\)")
_PLACE = re.compile(r"\[\d+]")
_TRIAL = re.compile(r"(trial \d+)(?: \((.*)\))?")


def own_name(evaluation: Evaluation) -> str | None:
    """Return the user's name for a model. A place in a list is none, nor is a trial."""
    label, turn = evaluation.label, evaluation.turn
    if turn and "=" not in turn and evaluation.model == UNTRACED:
        return turn  # The loop's word for predictions says more than their variable.
    return None if label is None or _PLACE.fullmatch(label) or trial_of(evaluation) else label


def trial_of(evaluation: Evaluation) -> str | None:
    """Return the number and the settings of a tuning library's trial."""
    found = _TRIAL.fullmatch(evaluation.label or "")
    return ": ".join(filter(None, found.groups())) if found else None


def kind_of(model: str, *, settings: bool = False) -> str:
    """Return the class that predicts, from a model's description.

    >>> kind_of("… → PCA(n_components=2) → SVC(C=2)"), kind_of("GridSearchCV: SVC(C=2)")
    ('SVC pipeline', 'SVC tuned by GridSearchCV')
    """
    searched = re.match(r"(\w+): (.+)", model)
    steps = (searched[2] if searched else model).split(_ARROW)
    last = steps[-1] if settings else steps[-1].partition("(")[0].rstrip()
    name = last + " pipeline" * (len(steps) > 1)
    return f"{name} tuned by {searched[1]}" if searched else name


def short_name(evaluation: Evaluation) -> str:
    """Return the name of a model that is shown alone."""
    return own_name(evaluation) or kind_of(evaluation.model)


def full_name(evaluation: Evaluation) -> str:
    """Return the user's name with all the steps and settings."""
    own, model = own_name(evaluation), evaluation.model.replace(f"…{_ARROW}", f"(more){_ARROW}")
    return f"{own}: {model}" if own and model not in own else own or model


def shared_kind(table: Sequence[Evaluation]) -> str | None:
    """Return the class or the name of all the models, if they have one."""
    kinds = set(map(short_name, table))
    return kinds.pop() if len(kinds) == 1 else None


def distinct_names(table: Sequence[Evaluation], *, with_kind: bool = True) -> list[str]:
    """Name each model by its class and by the steps and settings in which it differs."""
    traits = [_traits(e) for e in table]
    stems = [*map(short_name, table)]
    varied = {
        stem: _varied([t for t, s in zip(traits, stems, strict=True) if s == stem])
        for stem in set(stems)
    }
    names = []
    for evaluation, own, stem in zip(table, traits, stems, strict=True):
        keys = own.keys() & (varied[stem] | {*[".threshold"] * bool(evaluation.sweep_of)})
        said = ", ".join(own[key] for key in sorted(keys, key=_last))
        said = trial_of(evaluation) or said or _defaults(varied[stem])
        name = (qualified(stem, said) if said else stem) if with_kind else said
        turn = None if evaluation.turn == stem else evaluation.turn
        names.append(", ".join(filter(None, (name, turn))) or stem)
    return _numbered(names, table)


def qualified(name: str, settings: str) -> str:
    """Return a name with its settings: as a call for a class, and as an aside for a phrase."""
    return f"{name}{' ' * (' ' in name)}({settings})"


def differing(labels: Sequence[str]) -> list[str]:
    """Return a search's labels without the parameters that are the same in all.

    >>> differing(["C=1, kernel=rbf", "C=10, kernel=rbf"])
    ['C=1', 'C=10']
    """
    parts = [re.split(r", (?=\w+=(?![^()]*\)))", label) for label in labels]
    same = set(parts[0]).intersection(*parts[1:])
    return [", ".join(p for p in own if p not in same) or ", ".join(own) for own in parts]


def listed(names: Sequence[str], most: int, noun: str = "more") -> str:
    """Return names as a phrase, which counts those beyond the first few.

    >>> listed(["a", "b"], 2), listed(["a", "b", "c"], 2)
    ('a and b', 'a and 2 more')
    """
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} {noun}"]
    comma = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), names[-1]]))


def _traits(evaluation: Evaluation) -> dict[str, str]:
    """Return the words for each earlier step, and for each setting, which has a dot in its key."""
    found, steps = {}, re.sub(r"^\w+: ", "", evaluation.model).split(_ARROW)
    for step in steps:
        name, _, settings = step.partition("(")
        if step is not steps[-1] and name != "…":
            found[name] = f"with {name}"
        found |= {f"{name}.{m[1]}": m[0] for m in _SETTING.finditer(settings)}
    for default in evaluation.defaults:
        found.setdefault(default.partition("=")[0], default.partition(".")[2])
    if weights := _WEIGHTS.fullmatch(evaluation.model):
        found[".weights"] = f"weights {weights[1]}"
    if evaluation.threshold is not None:
        found[".threshold"] = f"threshold {evaluation.threshold:.3g}"
    return found


def _defaults(varied: set[str]) -> str:
    """Return the words for a model that sets none of the settings in which the others differ."""
    keys = [key.partition(".")[2] for key in varied if "." in key]
    if ".weights" in varied:
        return "equal weights"
    return f"default {keys[0]}" if len(keys) == 1 else "defaults" * bool(keys)


def _last(key: str) -> tuple[bool, bool, str]:
    """Order the traits: steps, then settings, then what is no part of the model."""
    return "." in key, key[0] == ".", key


def _varied(traits: Sequence[dict[str, str]]) -> set[str]:
    keys = {key for own in traits for key in own}
    return {key for key in keys if len({own.get(key) for own in traits}) > 1}


def _numbered(names: Sequence[str], table: Sequence[Evaluation]) -> list[str]:
    """Tell models of one name apart by the order in which one cell scored them."""
    keys = [(name, e.cell) for name, e in zip(names, table, strict=True)]
    totals, seen, found = Counter(keys), Counter[tuple[str, int | None]](), []
    for key in keys:
        seen[key] += 1
        found.append(key[0] + f", run {seen[key]} of {totals[key]}" * (totals[key] > 1))
    return found
