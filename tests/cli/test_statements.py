"""What a patched Xen states of each vCPU: its runstate, and its TSC."""

import pytest
from programs import ENDED, described, dump, xentrail
from recordings import MS, SECOND, START, US, Node, capture, turns, write_recording
from stream import (BLOCKED, IDLE, OFFLINE, RUNNABLE, RUNNING, change, item, loss, packed, record,
                    window)
from test_runstate import report, tick, times


def states(tsc, domain, vcpu, state, cpu=0):
    return packed(0x23001, tsc, "4H", vcpu, domain, state, cpu)


# dom0 asks on CPU 0. Guest 1 is paused, guest 2 holds CPU 1, and CPU 2 is idle.
OPENING = (states(1000, IDLE, 0, RUNNABLE), states(1001, IDLE, 1, RUNNABLE, 1),
           states(1002, IDLE, 2, RUNNING, 2), states(1003, 0, 0, RUNNING),
           states(1004, 1, 0, OFFLINE, 1), states(1005, 2, 0, RUNNING, 1))
DOM0_SLEEPS = change(1600, 0, 0, RUNNING, BLOCKED) + change(1600, IDLE, 0, RUNNABLE, RUNNING)
QUIET = window(0, *OPENING, DOM0_SLEEPS, tick(2000))


def cpus(data, *options):
    rows = xentrail("report", "pcpu", "--json", *options, "-", input=data).json["cpus"]
    return {row["cpu"]: (row["busy_ns"], row["idle_ns"], row["unknown_ns"]) for row in rows}


def test_nothing_is_unknown_of_vcpus_and_cpus_that_never_change():
    run = report(described() + QUIET, "--json")
    assert times(run) == {(0, 0): {"running": 600, "blocked": 400}, (1, 0): {"offline": 1000},
                          (2, 0): {"running": 1000}}
    assert run.err == ""
    assert cpus(described() + QUIET) == {0: (600, 400, 0), 1: (1000, 0, 0), 2: (0, 1000, 0)}


def test_a_range_that_ends_before_the_statements_has_them_too():
    assert times(report(described() + QUIET, "--json", "--to=2ns")) == {
        (0, 0): {"running": 2}, (1, 0): {"offline": 2}, (2, 0): {"running": 2}}


@pytest.mark.parametrize("is_first", [False, True])
def test_events_of_a_cpu_without_switches_belong_to_the_stated_vcpu(is_first):
    other = window(1, record(0x81001, 1002), record(0x81001, 1900))
    events = dump(described() + (other + QUIET if is_first else QUIET + other)).events
    assert [event["domain"] for event in events if event["cpu"] == 1] == [2, 2]


def test_a_statement_that_agrees_cuts_no_wait():
    def answer(*between):
        data = window(0, tick(1000), change(1100, 1, 0, BLOCKED, RUNNABLE), *between,
                      change(1900, 1, 0, RUNNABLE, RUNNING), tick(2000))
        found = xentrail("report", "runstate,latency,pcpu", "--json", "-", input=described() + data)
        return found.json["reports"], found.err

    assert answer(states(1500, 1, 0, RUNNABLE)) == answer()
    assert answer()[0]["latency"]["waits"][0]["max_ns"] == 800


def test_one_that_disagrees_shows_an_unrecorded_change():
    run = report(described() + window(0, change(1000, 1, 0, RUNNING, BLOCKED),
                                      states(1300, 1, 0, OFFLINE), tick(2000)), "--json")
    assert "offline" not in times(run)[1, 0] and "blocked" not in times(run)[1, 0]
    assert run.tags == ["untraced-cpus"]


def test_a_loss_hides_what_was_stated_until_it_is_stated_again():
    def story(*again):
        return times(report(described() + window(0, *OPENING, DOM0_SLEEPS, *again, tick(2000))
                            + window(1, loss(1200, 1300, 5)), "--json"))

    assert story()[1, 0] == {"offline": 200, "unknown": 800}
    assert story()[2, 0] == {"running": 200, "unknown": 800}
    again = story(states(1700, 1, 0, OFFLINE), states(1700, 2, 0, RUNNING, 1))
    assert again[1, 0] == {"offline": 900, "unknown": 100}
    assert again[2, 0] == {"running": 900, "unknown": 100}


@pytest.mark.parametrize("data", [
    described(cpu_count=3, cpu_mask="0") + QUIET,
    QUIET,
    described() + window(0, *OPENING, tick(2000)),
    described() + QUIET + window(1, loss(1000, 1100, 5)),
    described() + window(0, item(kind="snapshot", whole_from_tsc="1500")) + QUIET
    + window(1, tick(1500)),
], ids=["untraced CPU", "stock", "no runstates", "in a loss", "overwritten"])
def test_a_statement_is_not_believed_where_a_change_would_not_show(data):
    assert times(report(data, "--json", "--cpu-hz=1G"))[2, 0].get("running", 0) == 0


@pytest.mark.parametrize("state, cpu", [(4, 0), (RUNNING, 4096)])
def test_an_impossible_statement_is_passed_over(state, cpu):
    data = described() + QUIET + window(0, states(2000, 7, 0, state, cpu))
    assert (7, 0) not in times(report(data, "--json"))


def test_a_seek_knows_what_was_stated_long_before(tmp_path, index_folder):
    filler = window(0, record(0x28001, None, *[0] * 7) * 32768)
    path = tmp_path / "long.trace"
    path.write_bytes(
        described() + window(0, *OPENING, DOM0_SLEEPS, change(1700, 3, 0, BLOCKED, RUNNABLE),
                             states(1800, 3, 0, RUNNABLE))
        + b"".join(window(0, tick(2000 + at)) + filler for at in range(70))
        + window(1, record(0x81001, 8500))
        + window(0, change(8700, 3, 0, RUNNABLE, RUNNING), tick(9000)) + ENDED)
    for _ in "surveyed", "indexed":
        answer = xentrail("report", "runstate", "--json", "--from=7us", path)
        assert times(answer) == {
            (0, 0): {"blocked": 1000}, (1, 0): {"offline": 1000}, (2, 0): {"running": 1000},
            (3, 0): {"runnable": 700, "running": 300}}
        assert len(list(index_folder.iterdir())) == 1
    wait, = xentrail("report", "latency", "--json", "--from=7us", path).json["waits"]
    assert (wait["after"], wait["max_ns"]) == ("wake-up", 7000)
    assert xentrail("dump", "--json", "--from=7us", path).json_lines[0]["domain"] == 2


OFFSET = -400 * SECOND


def sets(at, offset=OFFSET, vcpu=0, ratio=1, bits=0, is_emulated=False):
    return packed(0x23002, START + at, "HHBBHIQQ", vcpu, 1, is_emulated, bits, 0, 10**6,
                  offset % 2**64, ratio)


def align(folder, settings, readings, clock=lambda tsc: tsc + OFFSET, error=30 * US):
    """The clock, the events' times from START, and the notes. Anchors are late by `error`."""
    node = Node(anchors=[(clock(START + at), START + at + error, 50 * US, "round-trip")
                         for at in (MS, 9 * SECOND)])
    node.packet(*map(node.send, readings))
    path = write_recording(
        folder / "out", capture(window(1, *settings), turns(0, (1, 0, 10, 9 * SECOND))), node)
    info = xentrail("info", "--json", path)
    facts, = info.json["nodes"]
    found = [int(event["tsc"]) - START for event in xentrail("dump", "--json", path).json_lines
             if event["event"] == "kprobe.tcp_sendmsg"]
    return (facts["clock_method"], facts["clock_bound_ns"]), found, info.tags


@pytest.mark.parametrize("ratio, bits, offset", [
    (1, 0, OFFSET), (1, 0, 2**63), (1 << 48, 48, OFFSET), (0x1_7654_3211, 32, OFFSET),
    (0x2_3456_789A_BCDF, 48, 77)])
def test_a_nodes_clock_is_exact(tmp_path, ratio, bits, offset):
    def clock(tsc):
        return (tsc * ratio >> bits) + offset

    moments = [5 * MS + 1, 4 * SECOND + 333, 8 * SECOND + 7]
    settings = [sets(0, offset, vcpu, ratio, bits) for vcpu in (0, 1)]
    assert align(tmp_path, settings, [clock(START + at) for at in moments], clock) == (
        ("xen-offset", 0), moments, [])


@pytest.mark.parametrize("step", [3 * SECOND, 20 * US, -50 * SECOND])
def test_a_change_of_the_offset_is_followed(tmp_path, step):
    def clock(tsc):
        return tsc + OFFSET + step * (tsc > START + 2 * SECOND)

    moments = [2 * SECOND - MS, 2 * SECOND + MS][step < 0:]
    settings = [sets(0), sets(0, vcpu=1), sets(2 * SECOND, OFFSET + step),
                sets(2 * SECOND + US, OFFSET + step, 1)]
    assert align(tmp_path, settings, [clock(START + at) for at in moments], clock) == (
        ("xen-offset", 0), moments, [])


def test_a_reading_that_came_twice_has_a_bound(tmp_path):
    def clock(tsc):
        return tsc + OFFSET - MS * (tsc > START + 2 * SECOND)

    settings = [sets(0), sets(2 * SECOND, OFFSET - MS)]
    assert align(tmp_path, settings, [clock(START + 2 * SECOND - US)], clock) == (
        ("xen-offset", MS), [2 * SECOND - US], [])


@pytest.mark.parametrize("settings", [
    [sets(-2, 5), sets(-1)],
    [sets(0), sets(11 * SECOND, 5)],
    [sets(0), states(START, 1, 1, OFFLINE), sets(0, 0, 1)],
    [sets(0), states(START, 1, 1, OFFLINE), sets(0, 0, 1), sets(SECOND, vcpu=1),
     change(START + SECOND + 1, 1, 1, OFFLINE, RUNNABLE)],
], ids=["before the run", "after it", "a vCPU that is down", "one that comes up"])
def test_settings_that_the_node_never_read_do_not_count(tmp_path, settings):
    assert align(tmp_path, settings, [START + SECOND + OFFSET]) == (("xen-offset", 0), [SECOND], [])


@pytest.mark.parametrize("settings, tags", [
    ([sets(0), sets(0, OFFSET + 1, 1)], ["inexact-clock"]),
    ([sets(0), sets(0, vcpu=1), sets(SECOND, OFFSET + 1, 1)], ["inexact-clock"]),
    ([sets(0, OFFSET + MS)], ["inexact-clock"]),
    ([sets(at, OFFSET + at) for at in range(100)], ["inexact-clock"]),
    ([sets(0, is_emulated=True)], []),
    ([sets(0, ratio=0)], []),
    ([sets(0, bits=64)], []),
], ids=["vCPUs differ", "one strays", "contradicted", "restless", "emulated", "ratio", "bits"])
def test_otherwise_the_anchors_are_kept(tmp_path, settings, tags):
    (method, bound), found, said = align(tmp_path, settings, [START + SECOND + OFFSET])
    assert (method, found, said) == ("round-trip", [SECOND + 30 * US], tags) and bound >= 50 * US


def test_a_nodes_event_is_placed_on_a_cpu_that_logged_nothing(tmp_path):
    node = Node()
    node.packet(node.send(START + MS))
    xen = capture(window(0, states(START, 1, 0, RUNNING, 3)), turns(0, (2, 0, 10, SECOND)))
    events = xentrail("dump", "--json", write_recording(tmp_path / "out", xen, node)).json_lines
    assert [event["cpu"] for event in events if event["event"] == "kprobe.tcp_sendmsg"] == [3]
