from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from erm_magic.views.panels import compose
from erm_magic.views.plots.stack import Term, waterfall
from erm_widgets.terms import Sum, Summand


def printed(values, scale=0.32):
    total = Sum([Summand("", "", value, "") for value in values], "", "", scale)
    return [Decimal(text.replace(",", "")) for text in total.printed()]


@given(st.floats(0, 1), st.lists(st.floats(-1e-3, 1e8), min_size=1, max_size=3))
def test_printed_terms_add_up_and_are_each_within_their_last_digit(noise, others):
    *terms, total = printed([noise + 0.01, *others])
    assert sum(terms) == total
    for term, value in zip(terms, [noise + 0.01, *others], strict=True):
        assert abs(term - Decimal(value)) <= Decimal(1).scaleb(term.as_tuple().exponent)


def test_a_vast_risk_keeps_three_digits_and_the_noise_beside_it():
    expected = ["0.040", "1.23e12", "4.45e12", "5.68e12"]
    assert printed([0.04, 1.234e12, 4.445e12]) == [*map(Decimal, expected)]


@pytest.mark.parametrize(("risk", "width"), [(0.08, "25.0%"), (0.16, "50.0%"), (99, "100.0%")])
def test_the_bar_keeps_its_scale(risk, width):
    html = Sum([Summand("noise", "grey", risk, "")], "risk", "", 0.32).html()
    assert f"width:{width}" in html
    assert ("›" in html) == (risk > 0.32)


def test_the_terms_beside_a_figures_bars_add_up_too():
    terms = [Term("", "red", value, ()) for value in (0.04, 0.01004, 0.01003)]
    (ax,) = compose([waterfall(terms, 0.06007, "")]).axes
    *printed, total = (Decimal(t.get_text()) for t in ax.texts if t.get_text()[:1].isdigit())
    assert (len(printed), sum(printed)) == (3, total)


def test_a_figure_prints_vast_terms_that_cancel_as_one():
    terms = [Term("", "red", value, ()) for value in (0.04, 0, 255_400.063, -255_400)]
    (ax,) = compose([waterfall(terms, 0.103, "")]).axes
    assert [float(text.get_text()) for text in ax.texts] == [0.04, 0, 0.063, 0.103]
