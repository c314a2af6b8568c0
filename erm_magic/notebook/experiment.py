"""What the header of a ``%%erm_experiment`` cell asks for."""

import ast
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from IPython.core.error import UsageError

from erm_magic.core.errors import got
from erm_magic.notebook.arguments import DELTA, METRIC, Option, keywords, never, parse, quote

OPTIONS = (
    Option("out", "out", "NAME", never),
    DELTA,
    Option("sweep", "sweep", "NAME=VALUES..."),
    Option("repeat", "repeat", "N"),
    Option("seed", "seed", "NAME", never),
    Option("test", "test", "VARIABLE..."),
    Option("train", "train", "VARIABLE..."),
    METRIC,
    Option("curve", "curve", ""),
    Option("diagnose", "diagnose", ""),
    Option("random-labels", "random_labels", ""),
    Option("n-jobs", "n_jobs", "N"),
    Option("time-budget", "time_budget", "SECONDS"),
)
_HEADER = re.compile(r"\s*%%erm_experiment(?P<line> .*)?\r?\n(?P<body>(?s:.+))")
_RERUNS = ("sweep", "repeat")
_REFITS = ("curve", "diagnose", "random_labels")
# An option means something only beside one of these.
_NEEDS = {
    "seed": ("repeat",),
    "test": _RERUNS,
    "train": ("test",),
    "metric": _RERUNS + _REFITS,
    "n_jobs": _REFITS,
    "time_budget": _REFITS,
}


@dataclass(frozen=True)
class Experiment:
    """The options of one cell. ``sweep``, ``test`` and ``train`` are still expressions."""

    out: str | None = None
    delta: float | None = None
    sweep: tuple[str, ...] = ()
    repeat: int | None = None
    seed: str = "seed"
    test: tuple[str, ...] = ()
    train: tuple[str, ...] = ()
    metric: Any = None
    curve: bool = False
    diagnose: bool = False
    random_labels: bool = False
    n_jobs: int | None = None
    time_budget: float | None = None

    @property
    def reruns(self) -> bool:
        """Whether the cell is run over values or seeds."""
        return bool(self.sweep or self.repeat)

    @property
    def refits(self) -> bool:
        """Whether clones of the cell's model are fitted afterwards."""
        return self.curve or self.diagnose or self.random_labels


def read_experiment(line: str, namespace: dict[str, Any]) -> Experiment:
    """Return the header's options, checked before any of the cell runs."""
    positional, given = parse(line, OPTIONS)
    if positional:
        raise UsageError(
            f"%%erm_experiment takes only options; got {quote(positional[0])}. "
            "Put the code on the lines below it."
        )
    found = keywords(given, namespace)
    for name, partners in _NEEDS.items():
        if name in found and found.keys().isdisjoint(partners):
            raise UsageError(f"{_typed(name)} does nothing alone. Add {_typed(*partners)}.")
    experiment = Experiment(**found)
    _check(experiment)
    return experiment


def check_delta(delta: object) -> None:
    """Refuse a delta that is no probability."""
    if not (isinstance(delta, Real) and 0 < float(delta) < 1):
        raise UsageError(
            f"--delta must lie strictly between 0 and 1; got `{got(delta)}`. "
            "For 95% confidence, use --delta 0.05."
        )


def plain_experiment(source: str) -> tuple[Experiment, str] | None:
    """Return the options and the code of an experiment that IPython can run by itself.

    That keeps ``await``, ``;``, ``Out[n]`` and tracebacks as they are without the magic. Sweeps,
    mistakes and options that need the user's variables are left to the cell magic.
    """
    if not (match := _HEADER.fullmatch(source)):
        return None
    line, body = match["line"] or "", match["body"]
    try:
        for option, words in parse(line, OPTIONS)[1].items():
            if option.word_unless is not never:
                for word in words:
                    ast.literal_eval(word)
        experiment = read_experiment(line, {})
    except (UsageError, ValueError, TypeError, SyntaxError):
        return None
    if experiment.reruns:
        return None
    code = body.lstrip()
    if code.startswith("%%"):
        return experiment, body
    # A comment keeps the line numbers, and its indent lets IPython dedent the cell as usual.
    indent = body.removesuffix(code).rpartition("\n")[2]
    return experiment, f"{indent}# %%erm_experiment\n{body}"


def _typed(*names: str) -> str:
    return " or ".join(f"--{name.replace('_', '-')}" for name in names)


def _check(experiment: Experiment) -> None:
    if experiment.delta is not None:
        check_delta(experiment.delta)
    for option, name in (("out", experiment.out), ("seed", experiment.seed)):
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise UsageError(f"--{option} needs a variable's name; got {quote(name)}.")
    repeat = experiment.repeat
    if repeat is not None and not (isinstance(repeat, Integral) and repeat > 0):
        raise UsageError(
            f"--repeat must be a positive whole number; got `{got(repeat)}`. Try --repeat 20."
        )
    if experiment.train and len(experiment.train) != len(experiment.test):
        raise UsageError("--train and --test must name equally many variables, in the same order.")
    if experiment.reruns and experiment.refits:
        raise UsageError(
            f"{_typed(*_REFITS)} needs one model, and {_typed(*_RERUNS)} fits many. "
            "Use a cell for each."
        )
