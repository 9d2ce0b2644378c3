"""`record --live` and triggers, on Xen's events and a guest's together."""

import json
import re

import pytest
from agents import start_agent
from host import read_events, read_json, tags
from recordings import lend_libxml2

pytestmark = pytest.mark.boot("agents")

PROBE = "-p kprobe:ksys_sync"
SYNC = "kprobe.ksys_sync"


def begin(host, options):
    job = host.start(f"{lend_libxml2(host)} xentrail record -v {options} out")
    job.expect("step 6")
    return job


def fetch_folder(host, name):
    host.run(f"rm -rf /share/live && cp -r {name} /share/live && chmod -R a+rX /share/live")
    return host.share / "live"


def printed(job):
    return [json.loads(line) for line in re.findall(r"^(\{.*\})\n", job.output, re.MULTILINE)]


def test_both_kinds_come_in_order_and_a_paused_guest_holds_nothing_up(host):
    web = host.guests["web"]
    refused = host.run(f"xentrail record --on web {PROBE} --live -T 1 out", check=False)
    assert (refused.status, tags(refused.err)) == (1, {"no-libxml2"})

    job = begin(host, f"--on web {PROBE} -e sched.min --live --json")
    web.run("sync; sync; sync")
    job.expect(rf"(?s)({SYNC}.*){{3}}")
    host.run("xl pause web")
    try:
        paused_ns = printed(job)[-1]["time_ns"]
        host.jobs.wait_until(lambda: printed(job)[-1]["time_ns"] > paused_ns + 2e9,
                             "Xen's events to go on", 60)
    finally:
        host.run("xl unpause web")
    result = job.stop().checked()

    events = printed(job)
    of_xen = [event for event in events if not event["node"]]
    probed = [event for event in events if event["event"] == SYNC]
    assert [(event["node"], event["domain_name"]) for event in probed] == [("web", "web")] * 3
    assert all(event["event"].startswith("sched.") for event in of_xen)
    # A slow emulator can keep the guest quiet for longer than we wait, and then it says so.
    in_order = of_xen if "live-late" in tags(result.err) else events
    assert [event["time_ns"] for event in in_order] == sorted(e["time_ns"] for e in in_order)
    assert not tags(result.err) & {"live-lost", "live-dropped", "live-skipped"}

    def between_probes(found):
        return [(event["tsc"], event["cpu"], event["event"], event["fields"]) for event in found
                if not event["node"]
                and int(probed[0]["tsc"]) < int(event["tsc"]) < int(probed[-1]["tsc"]) + 1e9]

    assert between_probes(events) == between_probes(read_events(fetch_folder(host, "out"))) != []
    host.assert_at_rest()


def test_a_guests_event_saves_the_whole_host_and_the_rate_limit_holds(host):
    job = begin(host, f"""-M 8M -e sched.min --on web {PROBE} --trigger-every 1h """
                      f"""--trigger 'event == "{SYNC}" && domain == "web"'""")
    host.guests["web"].run("sync")
    job.expect(rf"triggered by {SYNC} in node web(?s:.*)saved the whole host to \S*out.snap1")
    host.guests["web"].run("sync; sync")
    result = job.stop().checked()
    assert "2 more triggers got no snapshot" in result.err
    assert host.run("ls -d out.snap*").out.split() == ["out.snap1"]

    events = read_events(fetch_folder(host, "out.snap1"))
    at, = (place for place, event in enumerate(events) if event["event"] == SYNC)
    assert not events[0]["node"] and any(not event["node"] for event in events[at:])


@pytest.mark.long
def test_a_guest_that_crashes_is_in_the_snapshot_that_it_triggered(host):
    guest = host.create_guest("doomed").wait_for_boot()
    start_agent(guest)
    job = begin(host, f"""-M 8M -e sched.min --on doomed {PROBE} --after 5s """
                      f"""--trigger 'event == "{SYNC}"'""")
    guest.run("sync; (sleep 0.5; echo c >/proc/sysrq-trigger) >/dev/null 2>&1 &")
    job.expect(r"(?s)\[destroyed\].*saved the whole host")
    job.stop().checked()
    for name in "out.snap1", "out":
        events = read_events(fetch_folder(host, name))
        assert [event["event"] for event in events if event["node"]] == [SYNC, "lost"]


def test_a_long_wait_saves_the_whole_host(host):
    web = host.guests["web"]
    job = begin(host, "-M 8M -e sched.min --on web -p kprobe:scheduler_tick "
                      "--trigger-wait 150ms --trigger-every 0 --trigger-limit 1 --after 1s")
    web.load("spin", "spin")
    # With slices this long, the guest's two vCPUs keep each other waiting.
    host.run("xl vcpu-pin 0 all 0; xl sched-credit2 -s -r 200000")
    try:
        job.expect(r"triggered by d\d+v\d \(\S+\) waiting (?s:.*)saved the whole host")
    finally:
        host.run("xl sched-credit2 -s -r 1000; xl vcpu-pin 0 all all")
        web.load()
    job.stop().checked()

    snapshot = fetch_folder(host, "out.snap1")
    assert read_json(snapshot, "why", "web")["worst_waits"][0]["duration_ns"] > 150e6
    assert {event["node"] for event in read_events(snapshot)} == {None, "web"}


def test_a_pause_saves_the_whole_host(host):
    job = begin(host, "-M 8M -e sched.min --on web -p kprobe:scheduler_tick "
                      "--trigger-wait 1s --trigger-limit 1 --after 0")
    host.guests["web"].load("spin")
    host.run("xl pause web")
    try:
        job.expect(r"triggered by d\d+v\d \(web\) paused or held offline")
    finally:
        host.run("xl unpause web")
        host.guests["web"].load()
    job.expect("saved the whole host")
    job.stop().checked()
    assert read_json(fetch_folder(host, "out.snap1"), "why", "web")["verdict"] == "paused"


@pytest.mark.boot("busy")
def test_a_stalled_reader_stops_neither_recording_nor_triggers(host):
    host.run("mkfifo pipe")
    host.start("sleep 1000 <pipe")
    job = host.start("""xentrail record -M 8M -e pv --live --json --trigger-every 1h """
                     """--trigger 'domain == "web" && time > 3s' out >pipe""")
    job.expect(r"triggered by pv\.\w+ on CPU \d, in d\d+v0 \(web\), at 3\.")
    job.expect(r"out\.snap1")
    assert "live-dropped" in tags(job.stop().checked().err)
    assert {event >> 16 for event in host.capture("out.snap1").events} <= {0x20, 0x1}
    assert host.info("out")["records"] > 1000
    host.assert_at_rest()
