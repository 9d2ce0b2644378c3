"""`report power`, and what `why` cites from it."""

import pytest
from programs import xentrail
from scheduling import MS, US, Host, named, report, take_turns, why
from stream import BLOCKED, RUNNABLE, loss

FREQUENCY, ENTRY, EXIT = 0x801001, 0x801002, 0x801003


def enter(host, time, state, cpu=0):
    host.log(time, cpu, ENTRY, state, 0, 0, 0)


def leave(host, time, state, cpu=0):
    host.log(time, cpu, EXIT, state, 0, 0, 0, 0, 0)


def c_states(host, *options):
    return {(row["cpu"], row["state"]): (row["count"], row["residency_ns"] / MS)
            for row in report(host.capture(100 * MS), "power", *options)["c_states"]}


def frequencies(host):
    return {row["mhz"]: row["residency_ns"] / MS
            for row in report(host.capture(100 * MS), "power")["frequencies"]}


def test_sleeps_are_cut_at_the_ends_of_the_range():
    host = Host(2)
    leave(host, 5 * MS, 3)
    enter(host, 10 * MS, 1)
    leave(host, 12 * MS, 1)
    enter(host, 20 * MS, 3)
    leave(host, 50 * MS, 3)
    enter(host, 90 * MS, 2, cpu=1)
    assert c_states(host) == {(0, 1): (1, 2), (0, 3): (1, 35), (1, 2): (1, 10)}
    assert c_states(host, "--from", "11ms", "--to", "30ms") == {(0, 1): (0, 1), (0, 3): (1, 10)}


def test_no_sleep_is_paired_across_a_loss_or_between_states():
    host = Host(1)
    enter(host, 10 * MS, 3)
    host.records[0].append(loss(11 * MS, 60 * MS, 5))
    leave(host, 61 * MS, 3)
    enter(host, 70 * MS, 1)
    leave(host, 80 * MS, 2)
    found = c_states(host)
    assert found[0, 3][1] <= 2 and found[0, 1] == (1, 0) and (0, 2) not in found


def test_a_frequency_holds_between_records_that_agree():
    host = Host(1)
    for ms, old, new in (10, 800, 2400), (30, 2400, 1600), (60, 1200, 800):
        host.log(ms * MS, 0, FREQUENCY, old, new)
    assert frequencies(host) == {800: 10 + 40, 2400: 20}


def test_a_change_that_dom0_may_have_made_to_another_cpu_is_not_this_ones():
    host = Host(1)
    host.run(0, 0, (0, 0))
    host.log(10 * MS, 0, FREQUENCY, 800, 2400)
    assert frequencies(host) == {}


def sleepy(woken_us=0):
    """Domain 1 is woken for CPU 0, which takes 3 ms to leave C3 and 0.1 ms to leave C1."""
    host = Host(2)
    for turn in range(20):
        start, state = 5 * MS * turn, 3 if turn % 2 else 1
        out = start + 500 * US + (3 * MS if state == 3 else 100 * US)
        enter(host, start + 100 * US, state)
        leave(host, out, state)
        host.move(out + woken_us * US if woken_us else start + 500 * US, (1, 0), RUNNABLE, cpu=1)
        host.run(out + 20 * US, 0, (1, 0))
        host.run(out + 1000 * US, 0, leaving=BLOCKED)
    return host


def test_wakeups_go_by_the_state_that_they_found_and_why_cites_them():
    data = sleepy().capture(100 * MS, *named(web=1))
    assert {row["state"]: (row["count"], row["mean_ns"], round(row["asleep_share"], 2))
            for row in report(data, "power")["wakeups"]} == {
        1: (10, 120 * US, 0.83), 3: (10, 3020 * US, 0.99)}
    answer = why(data)
    assert answer["verdict"] == "slow-waking"
    assert [line for line in answer["text"] if "found the CPU" in line][0] == (
        "96% of its waiting was in wake-ups that found the CPU in C3: 10 of them, "
        "of 3.02 ms on average and 3.02 ms at worst.")


def test_a_wakeup_after_the_cpu_woke_is_not_the_states():
    assert report(sleepy(woken_us=10).capture(100 * MS), "power")["wakeups"] == []


@pytest.mark.parametrize("name, tag", [("power", "no-events"), ("placement", "no-topology")])
def test_a_capture_without_the_data_gets_a_note_but_not_from_why(name, tag):
    data = take_turns().capture(100 * MS)
    assert tag in xentrail("report", name, "-", input=data).tags
    assert tag not in xentrail("why", 1, "-", input=data).tags
