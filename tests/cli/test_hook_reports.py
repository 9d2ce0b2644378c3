"""The reports hypercall-latency, evtchn-latency and grants."""

import pytest
from programs import PROJECT, SAMPLES, described, xentrail
from stream import BLOCKED, OFFLINE, RUNNABLE, RUNNING, change, loss, packed, record, window
from test_hypervisor_reports import columns, report, runs

MEMORY_OP, VERSION, IRET = 12, 17, 23


def enters(tsc, op=VERSION, domain=1, vcpu=0):
    return packed(0x48001, tsc, "HHII", vcpu, domain, op, 0)


def returns(tsc, op=VERSION, domain=1, vcpu=0, result=0, is_preempted=False):
    return packed(0x48002, tsc, "HHIIq", vcpu, domain, op, is_preempted, result)


def sends(tsc, domain=1, target=2, vcpu=0):
    return packed(0x808001, tsc, "HHIHHI", 0, domain, 3, vcpu, target, 4)


def maps(tsc, domain, peer, event=0x10F041):
    return packed(event, tsc, "HHIII", domain, peer, 8, 4096, 0)


def copies(tsc, source, destination, flags, size):
    return packed(0x10F043, tsc, "4HIII", 0, source, destination, flags, 8, 9, size)


def left_out(answer):
    return answer["across_gaps"], answer["unpaired"]


def test_hypercalls_are_timed_for_each_vcpu_with_errors_and_preemptions():
    run = report("hypercall-latency", window(
        0, returns(5), enters(10), returns(30, result=-22), enters(40, MEMORY_OP),
        returns(140, MEMORY_OP, result=-85, is_preempted=True), enters(150, MEMORY_OP),
        returns(160, MEMORY_OP, result=-2**40), enters(170, IRET), returns(171, IRET, result=-11),
        enters(180)), window(
        1, enters(15, vcpu=1), returns(55, vcpu=1), enters(60, 99, 2), returns(67, 99, 2)))
    assert columns(run.json["calls"], "domain", "op", "count", "total_ns", "max_ns", "errors",
                   "preemptions") == [
        (1, "iret", 1, 1, 1, 0, 0), (1, "memory_op", 2, 110, 100, 0, 1),
        (1, "xen_version", 2, 60, 40, 1, 0), (2, "99", 1, 7, 7, 0, 0)]
    assert left_out(run.json) == (0, 2) and run.err == ""


def test_hypercalls_have_percentiles():
    costs = [1000] * 97 + [50_000] * 2 + [900_000]
    row, = report("hypercall-latency", window(0, *(
        enters(10**6 * at) + returns(10**6 * at + cost) for at, cost in enumerate(costs, 1))
    )).json["calls"]
    assert (row["median_ns"], row["p95_ns"], row["p99_ns"]) == pytest.approx(
        (1000, 1000, 50_000), rel=0.016)


@pytest.mark.parametrize("own, other, count, expected", [
    ([loss(20, 30, 2), returns(50)], [], 0, (1, 0)),
    ([loss(20, 30, 1), enters(40), returns(50)], [], 1, (1, 0)),
    ([returns(50)], [loss(20, 30, 2)], 1, (0, 0)),
    ([], [loss(20, 30, 2), returns(50)], 0, (1, 0)),
    ([], [returns(50)], 1, (0, 0)),
    ([returns(50, MEMORY_OP)], [], 0, (0, 1)),
])
def test_a_hypercall_across_a_loss_is_not_counted(own, other, count, expected):
    answer = report("hypercall-latency", window(0, enters(10), *own), window(1, *other)).json
    assert (sum(row["count"] for row in answer["calls"]), left_out(answer)) == (count, expected)
    assert ("span lost records" in str(answer.get("text"))) == bool(expected[0])


def test_a_send_lasts_until_its_target_runs():
    run = report("evtchn-latency", window(
        0, runs(1), sends(100), change(101, 2, 0, BLOCKED, RUNNABLE), sends(150), sends(350),
        sends(360, vcpu=1), sends(370, target=3), sends(380, target=9), sends(390, target=1)),
        window(1, runs(300, 2), sends(310, 2, 1), change(400, 2, 0, RUNNING, BLOCKED),
               change(500, 2, 1, OFFLINE, RUNNABLE), runs(900, 2, 1),
               change(950, 3, 0, BLOCKED, RUNNABLE), record(0x28001, 1000)))
    assert columns(run.json["pairs"], "domain", "target", "count", "running", "total_ns",
                   "max_ns") == [(1, 1, 1, 1, 0, 0), (1, 2, 4, 1, 200 + 150 + 540, 540),
                                 (2, 1, 1, 1, 0, 0)]
    assert left_out(run.json) == (0, 2) and run.err == ""


@pytest.mark.parametrize("gap, total, expected", [
    ((120, 130), None, (1, 0)), ((90, 110), None, (1, 0)), ((60, 70), 200, (0, 0)),
    ((310, 320), 200, (0, 0))])
@pytest.mark.parametrize("known", [[], [change(50, 2, 0, RUNNING, BLOCKED)]])
def test_a_send_across_a_loss_is_not_counted(gap, total, expected, known):
    answer = report(
        "evtchn-latency", window(0, runs(1), sends(100)), window(2, loss(*gap, 3)),
        window(1, *known, change(200, 2, 0, BLOCKED, RUNNABLE), runs(300, 2),
               record(0x28001, 400))).json
    assert [row["total_ns"] for row in answer["pairs"]] == [total] * bool(total)
    assert left_out(answer) == expected


def test_any_number_of_sends_may_find_their_target_running():
    answer = report("evtchn-latency", window(1, runs(1, 2)),
                    window(0, runs(1), sends(5) * 1_100_000, record(0x28001, 9)))
    assert columns(answer.json["pairs"], "count", "running") == [(1_100_000, 1_100_000)]


def test_sends_past_the_limit_are_owned_up_to():
    run = report("evtchn-latency", window(
        0, runs(1), sends(5) * 70_000, change(6, 2, 0, BLOCKED, RUNNABLE)), window(1, runs(9, 2)))
    assert columns(run.json["pairs"], "count", "max_ns") == [(65_536, 4)]
    assert run.tags == ["limit"] and "4464 sends" in run.err


def test_sends_without_runstates_say_what_is_missing():
    run = report("evtchn-latency", window(0, sends(5), sends(9)))
    assert left_out(run.json) == (0, 2) and "`-e sched.min`" in run.err


def test_grants_go_to_the_caller_and_the_granter():
    answer = report("grants", window(
        0, maps(1, 0, 5), maps(2, 0, 5), maps(3, 0, 5, 0x10F042), maps(4, 5, 0),
        record(0x10F001, 5, 5), copies(6, 5, 0, 1, 100), copies(7, 0, 5, 2, 20),
        copies(8, 5, 6, 3, 3), copies(9, 7, 7, 3, 50), copies(10, 0, 0, 0, 9))).json
    assert columns(answer["pairs"], "domain", "peer", "maps", "unmaps", "copies", "mapped_bytes",
                   "read_bytes", "written_bytes", "bytes") == [
        (0, 0, 0, 0, 1, 0, 9, 0, 9), (0, 5, 2, 1, 3, 8192, 103, 20, 8315),
        (0, 6, 0, 0, 1, 0, 0, 3, 3), (0, 7, 0, 0, 1, 0, 50, 50, 100),
        (5, 0, 1, 0, 0, 4096, 0, 0, 4096)]


BUSY = described() + window(0, runs(1000), *(
    enters(at, domain=domain) + sends(at + 1, domain, 1) + maps(at + 2, domain, 0)
    + returns(at + 10, domain=domain) for at, domain in [(1100, 1), (1200, 77), (1600, 1)]),
    record(0x28001, 2000))
REPORTS = [("hypercall-latency", "calls", "count"), ("evtchn-latency", "pairs", "count"),
           ("grants", "pairs", "maps")]


@pytest.mark.parametrize("name, table, key", REPORTS)
def test_intervals_filters_and_top(name, table, key):
    def ask(*options):
        return xentrail("report", name, *options, "-", input=BUSY)

    assert [columns(each[table], "domain", key)
            for each in ask("--json", "--interval=500ns").json_lines] == [
        [(1, 1), (77, 1)], [(1, 1)]]
    assert columns(ask("--json", "--filter", "time > 400ns").json[table], "domain", key) == [(1, 1)]
    assert "77" in ask().out and "77" not in ask("--top=1").out


@pytest.mark.parametrize("name, classes", [
    ("hypercall-latency", "dom0op.hypercall"), ("evtchn-latency", "sched.min,hw.evtchn"),
    ("grants", "mem")])
def test_on_a_stock_xens_trace_the_option_and_the_patch_are_named(name, classes):
    run = xentrail("report", name, SAMPLES / "events-4.17.trace.zst")
    note, = (line for line in run.err.splitlines() if line.endswith("[no-events]"))
    assert run.status == 0 and f"`-e {classes}`" in note
    subject = note.split('"')[1]
    assert any(subject in " ".join(patch.read_text().split())
               for patch in PROJECT.glob("xen-patches/**/*.patch"))
