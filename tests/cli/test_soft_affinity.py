"""Soft affinity is shown beside the hard one, and is never taken for a limit."""

import re

import pytest
from programs import xentrail
from scheduling import MS, Host, take_turns, why
from stream import BLOCKED, RUNNABLE, item


def capture(host, **facts):
    return host.capture(100 * MS, item(kind="domain", domain=1, name="web", vcpus=1,
                                       pool_name="big", pool_cpus="0-23", **facts),
                        cpu_count=24, cpu_mask="0-23")


def soft_lines(answer):
    return re.findall(r"Its[^.]* soft affinity is \S+,", " ".join(answer["text"]))


@pytest.mark.parametrize("facts, shown", [
    ({"affinity": "0-23", "soft_affinity": "0-11"}, "0-23 (soft 0-11)"),
    ({"affinity": "0-23", "soft_affinity": "0-23"}, "0-23"),
    ({"affinity": "0-23"}, "0-23"),
    ({}, "-")])
def test_info_shows_it_where_it_differs(tmp_path, facts, shown):
    (tmp_path / "t").write_bytes(capture(take_turns(), **facts))
    assert re.search(rf" -  +{re.escape(shown)}  +big ", xentrail("info", tmp_path / "t").out)


@pytest.mark.parametrize("soft, lines", [
    ("1", ["Its soft affinity is 1,"]),
    ("1 2", ["Its vCPU 0's soft affinity is 1,"]),
    # Xen ignores one that has all of the vCPU's CPUs, or none of them.
    ("0-23", []), ("8-11", [])])
def test_why_names_it_for_a_pinned_guest_if_it_has_an_effect(soft, lines):
    host = take_turns(cpus=2)
    host.run(0, 1, (3, 0))
    answer = why(capture(host, affinity="0-1", soft_affinity=soft))
    assert (answer["verdict"], soft_lines(answer)) == ("pinned", lines)


def test_a_wait_beside_idle_cpus_outside_it_is_not_pinning():
    host = Host(1)
    host.run(0, 0, (1, 0))
    host.run(40 * MS, 0, leaving=BLOCKED)
    host.move(50 * MS, (1, 0), RUNNABLE)
    host.run(100 * MS, 0, (1, 0))
    answer = why(capture(host, affinity="0-23", soft_affinity="0"))
    assert (answer["verdict"], soft_lines(answer)) == ("slow-waking", ["Its soft affinity is 0,"])
    answer = why(capture(take_turns(), affinity="0-23", soft_affinity="0"))
    assert (answer["verdict"], soft_lines(answer)) == ("slow-waking", ["Its soft affinity is 0,"])
