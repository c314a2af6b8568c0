"""Numbers as a card shows them: digits follow the interval's width, and bounds round outward."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

_EXACT = Context(prec=800)
_MOST_DECIMALS = 12


def decimals(width: float) -> int:
    """Return the decimal places that show two digits of ``width``; negative for large ones."""
    if not 0 < width < math.inf:
        return 3
    return 1 - math.floor(math.log10(width))


def nearest(value: float, places: int | None = None) -> str:
    """Round to ``places`` decimals, or to three significant digits."""
    return _rounded(value, places, ROUND_HALF_EVEN)


def down(value: float, places: int | None = None) -> str:
    """Round a lower bound, never upward."""
    return _rounded(value, places, ROUND_FLOOR)


def up(value: float, places: int | None = None) -> str:
    """Round an upper bound, never downward."""
    return _rounded(value, places, ROUND_CEILING)


def span(low: float, high: float, places: int | None = None) -> str:
    """Return an interval rounded outward.

    >>> span(0.7880, 0.9289)
    '0.78 to 0.93'
    """
    places = decimals(high - low) if places is None else places
    return f"{down(low, places)} to {up(high, places)}"


def confidence(delta: float) -> str:
    """Return 1 - delta as a percentage, never rounded up.

    >>> confidence(0.05), confidence(1e-20)
    ('95%', '1 − 1e-20')
    """
    if delta < 1e-6:
        return f"1 − {delta:.3g}"
    percent = (100 - 100 * Decimal(repr(float(delta)))).quantize(Decimal("1e-4"), ROUND_FLOOR)
    return f"{percent.normalize():f}%"


def count(number: int, noun: str = "") -> str:
    """Return a count with its noun.

    >>> count(1, "row"), count(1200, "row"), count(10**400, "model")
    ('1 row', '1,200 rows', '1e+400 models')
    """
    digits = f"{number:,}" if number < 10**15 else f"{Context(3).normalize(int(number)):e}"
    return f"{digits} {noun}{'s' * (number != 1)}" if noun else digits


def _rounded(value: float, places: int | None, rounding: str) -> str:
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if places is None:
        places = decimals(abs(value)) + 1 if value else 0
    exact = Decimal(repr(float(value)))
    if abs(value) >= 1e9 or (value and places > _MOST_DECIMALS and abs(value) < 1e-6):
        digits = min(max(exact.adjusted() + places + 1, 2), _MOST_DECIMALS)
        return f"{Context(digits, rounding).plus(exact):e}"
    step = Decimal(1).scaleb(-min(max(places, 0), _MOST_DECIMALS))
    return f"{exact.quantize(step, rounding, _EXACT) + 0:,f}"
