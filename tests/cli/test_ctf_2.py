"""CTF 2, with the libbabeltrace2 of Debian 12. tests/package reads it with that of Debian 13."""

from ctf_traces import write_ctf_2
from programs import xentrail


def test_a_library_that_is_too_old_is_named_as_the_cause(tmp_path):
    run = xentrail("dump", write_ctf_2(tmp_path / "ust"))
    assert (run.status, run.tags, run.out) == (1, ["old-babeltrace"], "")
    assert "ust is CTF 2, which libbabeltrace2 2.0 cannot read" in run.err
