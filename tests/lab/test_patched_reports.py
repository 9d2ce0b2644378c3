"""Reading what a patched Xen logs: stated runstates and TSCs, and the reports on its hooks."""

import time
from collections import Counter

import pytest
from agents import start_agent, stop_agent
from host import read_events, read_json
from recordings import SYNCS, Recording, begin

pytestmark = pytest.mark.boot("patched")


def test_nothing_is_unknown_of_a_paused_guest_or_an_idle_cpu(host):
    # One that slept would stay blocked until its next timer.
    host.guests["web"].load("spin")
    host.run("xl pause web")
    try:
        host.run("xentrail record -e sched.min -T 300ms /share/paused")
    finally:
        host.run("xl unpause web")
        host.guests["web"].load()
    answer = read_json(host.share / "paused", "report", "runstate,pcpu")
    vcpus = answer["reports"]["runstate"]["vcpus"]
    assert {row["name"] for row in vcpus} >= {"web", "batch"}
    assert [row["unknown_ns"] for row in vcpus] == [0] * len(vcpus)
    web, = (row for row in vcpus if row["name"] == "web")
    assert web["offline_ns"] == answer["duration_ns"]
    cpus = answer["reports"]["pcpu"]["cpus"]
    assert [row["cpu"] for row in cpus] == [0, 1, 2] and cpus[2]["idle_ns"] == answer["duration_ns"]
    # Between one vCPU's leaving and the next one's coming, a CPU has none.
    assert all(row["unknown_ns"] < answer["duration_ns"] / 20 for row in cpus)


def test_the_reports_agree_with_the_events_of_a_real_capture(host):
    web = host.guests["web"]
    start_agent(web)
    try:
        # Home maps the agent's channel by grants, and each side signals the other.
        job = begin(host, f"-e dom0op.hypercall,hw.evtchn,mem --on web {SYNCS}", "hooks")
        host.run(f"xentrail record --on web -e sched.min {SYNCS} -T 100ms out")
        job.stop().checked()
    finally:
        stop_agent(web)
    path = Recording(host, "hooks").path / "xen.trace"
    answer = read_json(path, "report", "hypercall-latency,evtchn-latency,grants")
    calls, sends, grants = (
        answer["reports"][name] for name in ("hypercall-latency", "evtchn-latency", "grants"))
    events = read_events(path)
    counts = Counter(event["event"] for event in events)

    timed = sum(row["count"] for row in calls["calls"])
    assert 0.95 * counts["dom0op.hypercall_entry"] < timed <= counts["dom0op.hypercall_return"]
    assert {(0, "event_channel_op"), (web.domid, "sched_op")} <= {
        (row["domain"], row["op"]) for row in calls["calls"]}
    assert all(0 < row["mean_ns"] <= row["max_ns"] < answer["duration_ns"]
               for row in calls["calls"])

    assert (sum(row["count"] for row in sends["pairs"]) + sends["across_gaps"] + sends["unpaired"]
            == counts["hw.evtchn_send"])
    wakes, = (row for row in sends["pairs"] if (row["domain"], row["target"]) == (0, web.domid))
    assert wakes["running"] < wakes["count"] and 0 < wakes["max_ns"] < answer["duration_ns"]

    assert sum(row["maps"] for row in grants["pairs"]) == counts["mem.grant_mapped"]
    pair, = (row for row in grants["pairs"] if {row["domain"], row["peer"]} == {0, web.domid})
    assert pair["unmaps"] > 0 and pair["mapped_bytes"] == 4096 * pair["maps"] > 0


def test_a_pvh_guests_clock_is_exact_across_a_pause(host):
    guest = host.create_guest("hardware", type="pvh", cpus="2").wait_for_boot()
    start_agent(guest)
    guest.load("spin 0 10")
    job = begin(host, "--on hardware -p syscall:clock_nanosleep -p tracepoint:sched:sched_switch")
    time.sleep(1.5)
    host.run("xl pause hardware; sleep 0.5; xl unpause hardware")
    time.sleep(1.5)
    job.stop().checked()
    recording = Recording(host)
    run, = recording.runs("hardware")
    assert (run["clock_method"], run["clock_bound_ns"]) == ("xen-offset", 0)
    check = recording.check_clock("hardware")
    assert check["judged"] >= 300 and (check["not_running"], check["bound_ns"]) == (0, 0)
    assert recording.check_clock("hardware", "2ms")["share"] < 0.9
