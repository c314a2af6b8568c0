"""The changes that were tried: what each gained, in the user's metric, and the code to paste."""

import re

from erm_magic.core.results.diagnosis import Decomposition, Fix
from erm_magic.core.results.spelling import metric_name
from erm_magic.views.card import Block, Code, Headline, Line
from erm_magic.views.numbers import count, decimals, nearest, span

# A longer change would wrap in the headline's large type.
_LONGEST_HEADLINE = 36
# The variable, but not in a string, an attribute, an import or a parameter's name.
_MODEL = re.compile(r"""('[^']*'|"[^"]*")|(?<![\w.])model\b(?!=)""")
METHOD = (
    "Other settings and learners raced the model on its folds, and the losers were dropped early. "
    "A gain is the mean difference on the same rows, none of them your test rows. Its interval is "
    "approximate (95%), and its lower end holds for all the changes at once. A change counts as a "
    "fix if that end is above zero and it removes at least 1% of the error."
)


def offered(found: Decomposition) -> list[Block]:
    """Return the best fix, and the best that keeps the user's model, each with its code."""
    best, *others = found.fixes
    text = f"{_gain(found, best)}, allowing for all {count(found.tried, 'change')} tried."
    if len(best.change) <= _LONGEST_HEADLINE:
        lead = Headline(f"Try {best.change}".replace("Try add ", "Add "), text)
    else:
        lead = Headline("Retune this model", f"{best.change}: {text}")
    blocks: list[Block] = [lead, _code(found, best)]
    for fix in others:
        blocks += [
            Line(f"To keep your model, {fix.change}: {_gain(found, fix)}."),
            _code(found, fix),
        ]
    if not (others or best.keeps_model) and found.finished:
        blocks.append(Line("No change that keeps your model was clearly better."))
    return blocks


def in_vain(found: Decomposition) -> str:
    """Say that no change was clearly better, and which came closest."""
    text = f"None of the {count(found.tried, 'change')} tried was clearly better."
    if (fix := found.closest) is None:
        return text
    return f"{text} The closest may be luck. {fix.change}: {_gain(found, fix)}."


def _gain(found: Decomposition, fix: Fix) -> str:
    units = found.shown
    before, after = units.of(fix.risk), units.of(fix.risk - fix.gain)
    sign = -1 if units.slope > 0 else 1
    low, high = (sign * (units.of(fix.risk - end) - before) for end in (fix.low, fix.high))
    # A lower limit above zero must not be rounded down to it.
    places = max(decimals(high - low), decimals(low) - 1 if low > 0 else 0)
    return (
        f"{metric_name(units.metric)} {nearest(before, places)} → {nearest(after, places)} in "
        f"cross-validation, better by {nearest(abs(after - before), places)} "
        f"({span(low, high, places)})"
    )


def _code(found: Decomposition, fix: Fix) -> Code:
    code = _MODEL.sub(lambda match: match[1] or found.variable or "model", fix.code)
    if not found.variable and any(not match[1] for match in _MODEL.finditer(code)):
        code = code.replace("candidate =", "# model is the estimator that you passed.\ncandidate =")
    return Code(code)
