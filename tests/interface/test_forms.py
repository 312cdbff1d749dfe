import pytest

from .catalogue import CHECKED, cases
from .checks import form_faults


@pytest.mark.parametrize("call", cases(CHECKED))
def test_any_form_of_a_value_gives_one_result_and_stays_the_callers(call):
    assert list(form_faults(call)) == []
