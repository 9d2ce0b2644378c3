"""A file from a flight recorder that held less than --keep says so to every reader."""

import pytest
from programs import xentrail
from scheduling import MS, SECOND, Host, named, report, take_turns, why
from stream import BLOCKED, RUNNABLE, RUNNING, item

WEB = 1, 0
SHORT = {"keep_ns": 10 * SECOND, "held_ns": 100 * MS}
WORDS = "only the last 100.00 ms of the 10.00 s"


def saved(**facts):
    snapshot = item(kind="snapshot", whole_from_tsc="1", **facts)
    return take_turns().capture(100 * MS, snapshot, *named(web=1, batch=2))


def cautions(answer):
    return {each["tag"]: each["text"] for each in answer["cautions"]}


@pytest.mark.parametrize("command", ["info", "dump", "report", "report runstate", "why", "why web"])
def test_each_reader_says_so_once_and_only_of_such_a_file(command):
    short = xentrail(*command.split(), "-", input=saved(**SHORT))
    assert (short.status, short.tags) == (0, ["ring-too-small"]) and WORDS in short.err
    assert xentrail(*command.split(), "-", input=saved()).tags == []


def test_info_has_both_times():
    assert WORDS in xentrail("info", "-", input=saved(**SHORT)).out
    snapshot = xentrail("info", "--json", "-", input=saved(**SHORT)).json["snapshot"]
    assert snapshot | SHORT == snapshot
    assert "--keep" not in xentrail("info", "-", input=saved()).out


@pytest.mark.parametrize("answer", [why, report])
def test_it_is_among_the_cautions(answer):
    assert WORDS in cautions(answer(saved(**SHORT)))["ring-too-small"]
    assert "ring-too-small" not in cautions(answer(saved()))


@pytest.mark.parametrize("state", [BLOCKED, RUNNABLE])
def test_why_takes_the_overwritten_time_for_nothing(state):
    """web left CPU 0, and then ran on CPU 1, whose records of that were overwritten."""
    host = Host(2)
    host.run(0, 0, WEB)
    host.run(MS, 0, leaving=state)
    host.records[1].clear()
    host.running[1], host.states[WEB] = WEB, RUNNING
    host.run(900 * MS, 1, leaving=state)
    host.run(900 * MS + 1, 1, WEB)
    snapshot = item(kind="snapshot", whole_from_tsc=str(900 * MS), **SHORT)
    answer = why(host.capture(SECOND, snapshot, *named(web=1)))
    spent = {each["cause"]: each["duration_ns"] for each in answer["causes"]}
    assert (answer["verdict"], spent["unknown"], answer["stalls"]) == ("unknown", 899 * MS, [])
