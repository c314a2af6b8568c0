"""Terms and their total, rounded so that the printed ones add up."""

from collections.abc import Sequence
from decimal import Context, Decimal

from erm_magic.views.numbers import decimals

# From here on, printing every digit would claim more than floating point knows.
_HUGE = 1e9
_EXACT = Context(prec=800)


def adding_up(values: Sequence[float], scale: float) -> list[str]:
    """Return the terms and then their total, with the decimals that suit ``scale`` or the total.

    >>> adding_up([0.04, 0.01004, 0.01003], 1)
    ['0.0400', '0.0101', '0.0100', '0.0601']
    """
    risk = sum(values)
    places = decimals(min(risk, scale)) + 1
    if max(map(abs, values)) >= _HUGE:
        coarse = decimals(risk) + 1
        large, total = _rounded(values, coarse)
        small = [_fixed(_rounded([value], places)[1]) for value in values]
        return [
            f"{rounded:.2e}" if rounded else fine if abs(value) < _HUGE else f"{value:.0e}"
            for value, rounded, fine in zip(values, large, small, strict=True)
        ] + [f"{total:.2e}"]
    rounded, total = _rounded(values, min(max(places, 0), 12))
    return [*map(_fixed, [*rounded, total])]


def _rounded(values: Sequence[float], places: int) -> tuple[list[Decimal], Decimal]:
    """Round the total and the first term, which the caption repeats, and make the others fit.

    The total's last units go to the terms that lose most by rounding down.
    """
    units = [_EXACT.scaleb(Decimal(value), places) for value in values]
    whole = [int(unit.to_integral_value("ROUND_FLOOR")) for unit in units]
    parts = [float(_EXACT.subtract(unit, floor)) for unit, floor in zip(units, whole, strict=True)]
    whole[0] += round(parts[0])
    spare = round(sum(parts)) - round(parts[0])
    for i in sorted(range(1, len(parts)), key=lambda i: -parts[i])[:spare]:
        whole[i] += 1
    return [_EXACT.scaleb(k, -places) for k in whole], _EXACT.scaleb(sum(whole), -places)


def _fixed(value: Decimal) -> str:
    return f"{value:,f}"
