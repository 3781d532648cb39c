"""Every sample of the manual that needs no released model."""

import pytest

from tests.manual.listed import NOT_RUN, RELEASED
from tests.manual.pages import BLOCKS, SAMPLES
from tests.manual.running import run_sample

CASES = [
    pytest.param(sample, id=str(sample), marks=[getattr(pytest.mark, name) for name in sample.markers])
    for sample in SAMPLES
    if not sample.released
]


@pytest.mark.parametrize("sample", CASES)
def test_a_sample_does_what_its_page_says(sample, tmp_path):
    run_sample(sample, tmp_path)


def test_nothing_is_listed_in_vain():
    assert [entry for entry in NOT_RUN if not any(block.is_listed_as(*entry) for block in BLOCKS)] == []
    assert RELEASED.keys() - {name for sample in SAMPLES for name in sample.released} == set()
