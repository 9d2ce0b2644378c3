"""The reports that join a recording's nodes to Xen's scheduler: `threads`, `why` and `clocks`."""

import random
from collections import Counter

import pytest

from programs import SAMPLES, xentrail
from recordings import MS, SECOND, START, SWITCH, US, Node, capture, turns, write_recording
from stream import loss, window

NAMES = {0: "swapper/0", 10: "nginx", 11: "worker", 12: "cron"}


def switch(node, ms, prev, following):
    return node.event(START + int(ms * MS), prev, prev and 10, NAMES[prev], NAMES[prev], prev, 0,
                      NAMES[following], following)


def threads_of(*switches, span=(0, 1000), **facts):
    web = Node(kinds=(SWITCH,), **facts)
    return web.packet(*(switch(web, *each) for each in switches),
                      span=(START + span[0] * MS, START + span[1] * MS))


def held(folder, *options):
    run = xentrail("report", "threads", "--json", folder, *options)
    return {(row["cpu"], row["name"], row["tid"]): row["running_ns"] / MS
            for row in run.json["cpus"]}


XEN = capture(turns(0, (1, 0, 0, 10 * MS), (2, 0, 10 * MS, 30 * MS)),
              turns(1, (1, 0, 40 * MS, 100 * MS)))


def test_a_threads_turns_count_only_while_xen_runs_its_vcpu(tmp_path):
    out = write_recording(tmp_path, XEN, threads_of((4, 10, 11), (45, 11, 10), (90, 10, 0)))
    assert held(out) == {(0, "web", 10): 4, (0, "web", 11): 6, (0, "db", None): 20,
                         (1, "web", 11): 5, (1, "web", 10): 45, (1, "web", 0): 10}
    assert xentrail("report", "threads", "--json", out).json["threads"][0].items() >= {
        "pid": 10, "tid": 10, "comm": "nginx", "running_ns": 49 * MS}.items()
    assert held(out, "--from", "42ms", "--to", "50ms") == {(1, "web", 11): 3, (1, "web", 10): 5}
    assert {name for _, name, _ in held(out, "--filter", 'node == "web"')} == {"web"}


def test_time_is_unknown_where_switches_may_be_missing(tmp_path):
    web = threads_of((4, 10, 11), (45, 12, 10), span=(1, 45))
    web.packet(switch(web, 50, 10, 11), switch(web, 60, 11, 10), discarded=2)
    web.packet(switch(web, 70, 12, 11), switch(web, 95, 11, 0), discarded=2)
    assert held(write_recording(tmp_path, XEN, web)) == {
        (0, "web", None): 1 + 6, (0, "web", 10): 3, (0, "db", None): 20,
        (1, "web", None): 5 + 15 + 5, (1, "web", 12): 10, (1, "web", 11): 25}


def test_nobody_is_named_after_a_run_is_cut(tmp_path):
    web = threads_of((0, 0, 10), (50, 10, 11), span=(0, 50), ending="agent-died")
    out = write_recording(tmp_path, XEN, web.packet(switch(web, 90, 0, 12), vcpu=1))
    assert held(out, "--filter", "domain == 1") == {
        (0, "web", 10): 10, (1, "web", 10): 10, (1, "web", None): 50}


@pytest.mark.parametrize("seed", range(5))
def test_random_schedules_give_what_counting_each_millisecond_does(tmp_path, seed):
    dice = random.Random(seed)
    edges = [0, *sorted(dice.sample(range(1, 999), 60)), 1000]
    spans = [(dice.randrange(3), begin, end) for begin, end in zip(edges[::2], edges[1::2])]
    switches, holder = [], [0] * 1000
    for ms in sorted(dice.sample(range(1000), 150)):
        switches.append((ms, holder[ms], dice.choice(list(NAMES))))
        holder[ms:] = [switches[-1][2]] * (1000 - ms)
    xen = capture(*(turns(cpu, *((1, 0, a * MS, b * MS) for own, a, b in spans if own == cpu))
                    for cpu in range(3)))
    assert held(write_recording(tmp_path, xen, threads_of(*switches))) == Counter(
        (cpu, "web", holder[ms]) for cpu, begin, end in spans for ms in range(begin, end))


def test_why_names_the_thread_that_was_current_or_else_ran_next(tmp_path):
    xen = capture(turns(0, *((1, 0, ms * MS, (ms + 5) * MS) for ms in (3, 20, 40, 60, 80)),
                        waking=3 * MS))
    # Two wake-ups lead to nginx, one to no thread, and one each finds worker and cron current.
    out = write_recording(tmp_path, xen, threads_of(
        (4, 0, 10), (7, 10, 0), (39.9, 0, 10), (44, 10, 11), (62, 11, 12)))
    rows = xentrail("why", "web", "--json", out).json["kept_waiting"]
    assert {row["comm"]: (row["waited_ns"], row["share"]) for row in rows} == {
        "nginx": (6 * MS, 0.4), "(idle)": (3 * MS, 0.2), "worker": (3 * MS, 0.2),
        "cron": (3 * MS, 0.2)}
    text = xentrail("why", "web", out).out
    assert "kept waiting:\n   40%  nginx (thread 10), for 6.00 ms" in text
    assert "kept_waiting" not in xentrail("why", "web", "--json", out / "xen.trace").json


@pytest.mark.parametrize("report, tag", [("threads", "no-threads"), ("clocks", "no-nodes")])
def test_a_plain_capture_gets_a_note(report, tag):
    run = xentrail("report", report, SAMPLES / "stock-4.17.trace.zst")
    assert run.status == 0 and tag in run.tags


def mostly_idle(folder, error=0, bound=10 * US, each=3, extra=b""):
    """A guest that runs for 100 µs in each 10 ms, whose clock is ahead by `error`."""
    starts = range(0, SECOND, 10 * MS)
    web = Node(anchors=[(at, START + at + error, bound, "cpuid-marks") for at in (0, SECOND)])
    for start in starts:
        web.packet(*(web.send(start + 100 * US * k // (each - 1)) for k in range(each)))
    xen = capture(turns(0, *((1, 0, start, start + 100 * US) for start in starts)), extra,
                  turns(2, (2, 0, -50 * MS, 2 * SECOND)))
    return write_recording(folder, xen, web)


def clock_row(folder, *options):
    [row] = xentrail("report", "clocks", "--json", folder, *options).json["nodes"]
    return row


@pytest.mark.parametrize("error, options, share", [
    (0, [], 1), (9 * US, [], 1), (-9 * US, [], 1), (20 * US, [], 2 / 3), (2 * MS, [], 0),
    (0, ["--set", "shift=2ms"], 0), (0, ["--set", "shift=-2ms"], 0),
    (2 * MS, ["--set", "shift=-2ms"], 1)])
def test_clocks_judges_each_event_within_its_bound(tmp_path, error, options, share):
    row = clock_row(mostly_idle(tmp_path, error), *options)
    assert (row["node"], row["events"], row["judged"]) == ("web", 300, 300)
    assert row["share"] == pytest.approx(share) and 10 * US <= row["bound_ns"] <= 11 * US


def test_clocks_counts_unknown_time_apart(tmp_path):
    gap = window(1, loss(START + 495 * MS, START + 595 * MS, 1))
    row = clock_row(mostly_idle(tmp_path, extra=gap), "--set", "shift=2ms")
    assert (row["judged"], row["unknown"], row["share"]) == (270, 30, 0)


def test_clocks_judges_more_events_in_a_stay_than_it_keeps(tmp_path):
    row = clock_row(mostly_idle(tmp_path, each=1001))
    assert (row["judged"], row["share"]) == (100_100, 1)


def test_a_shift_needs_a_unit(tmp_path):
    run = xentrail("report", "clocks", "--set", "shift=2", mostly_idle(tmp_path))
    assert (run.status, run.tags) == (1, ["bad-shift"])


def test_without_the_scheduler_the_remedy_names_it_once(tmp_path):
    out = write_recording(tmp_path, None, threads_of((4, 10, 11)))
    assert "`-e sched.min` records them" in xentrail("report", "clocks", out).err
