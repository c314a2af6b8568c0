from dataclasses import replace

import pytest

import erm_magic as erm
from erm_magic.core.errors import ImpossibleResultError

(SOUND,) = erm.bound_predictions([1] * 100, [1] * 87 + [0] * 13).evaluations


@pytest.mark.parametrize("changes", [{"value": 0.5}, {"value": 1.2, "interval": None}])
def test_no_report_holds_a_value_outside_its_interval_or_its_range(changes):
    with pytest.raises(ImpossibleResultError, match="accuracy came out as"):
        erm.Report(evaluations=(replace(SOUND, **changes),))


def test_such_a_report_from_an_earlier_release_still_opens():
    saved = erm.Report(evaluations=(SOUND,)).to_dict()
    added = ("evidence", "options", "limits", "summary_of")
    old = {k: v for k, v in saved["evaluations"][0].items() if k not in added} | {"value": 24.2}
    assert erm.load_report(saved | {"evaluations": [old]}).evaluations[0].value == 24.2
