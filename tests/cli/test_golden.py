"""No answer changes unnoticed. golden.py says how to see a change, and `make golden` accepts it."""

import pytest
from golden import TRACES, copy_sample, format_digests, make_outputs, name_digests


@pytest.mark.parametrize("trace", TRACES)
def test_every_command_gives_its_golden_output(trace, tmp_path):
    copy_sample(trace, tmp_path)
    assert format_digests(make_outputs(tmp_path)) == name_digests(trace).read_text().splitlines()
