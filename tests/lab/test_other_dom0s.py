"""A PVH dom0 and an Arm one, whose own counters are not the one that stamps Xen's records."""

import collections
import json

import pytest
import test_probes as probes
from agents import start_agent, stop_agent
from host import read_events, read_json, tags
from recordings import LEFTOVERS, SYNCS, TICKS, Recording, begin, check_alignment
from socket_truth import check_every_call, check_rarer_ways

pytestmark = pytest.mark.boot("arm")

ON_BOTH = [pytest.param(boot, marks=pytest.mark.boot(boot)) for boot in ("pvh-dom0", "arm")]
CALLS = 300


@pytest.mark.parametrize("boot", ON_BOTH)
def test_a_guests_events_fall_while_xen_runs_it(host, boot):
    web = host.guests["web"]
    web.load("spin 0 10")
    said = host.run(f"xentrail record -v -S 1024 -e sched.min --on web {TICKS} -T 4 out").err
    web.load()
    assert "dom0's counter is aligned with Xen's to within" in said
    recording = Recording(host)
    assert recording.info["is_complete"] and recording.info["host"]["buffer_pages"] == 1024
    assert recording.info["domains"][0]["type"] == "pvh"
    method = "round-trip" if boot == "arm" else "same-counter"
    assert check_alignment(recording, "web", method, 0.75 if boot == "arm" else 0.999) < 5_000_000
    assert recording.check_clock("web", "5ms")["share"] < 0.7
    assert read_json(recording.path, "why", "web")["domain"] == web.domid


@pytest.mark.parametrize("boot", ON_BOTH)
def test_a_pools_bound_holds_for_one_host_under_two_names(host, boot):
    """Both captures have the same records, so their true distance is 0."""
    # In place of the network, since ssh is always given this command.
    host.run("""printf '#!/bin/sh\\nexec xentrail envoy\\n' >ssh; chmod +x ssh; PATH=/tmp:$PATH
        xentrail record --host alpha,twin --host-timeout 90 -e sched.min -T 2 out""")
    pool = Recording(host)
    times = collections.defaultdict(dict)
    for event in read_events(pool.path):
        times[event["tsc"]][event["host"]] = event["time_ns"]
    errors = [abs(both["alpha"] - both["twin"]) for both in times.values() if len(both) == 2]
    bounds = [each["pool_bound_ns"] for each in pool.info["captures"]]
    assert len(errors) > 10 and max(errors) <= sum(bounds) < 100e6
    for name in ("alpha", "twin"):
        assert read_json(pool.path, "why", f"{name}/web")["verdict"] != "restarted"


@pytest.mark.parametrize("boot", ON_BOTH)
def test_dom0_is_a_node_too(host, boot):
    start_agent(host)
    try:
        assert all("dom0" in host.run("xentrail nodes").out for _ in range(2))
        job = begin(host, f"--on dom0 {SYNCS}")
        host.run("sync; sync")
        job.stop().checked()
    finally:
        stop_agent(host)
    assert len(Recording(host).events("dom0")) == 2
    assert host.run("cat /proc/sys/kernel/tainted").out == "0\n"


def test_a_stock_xen_on_arm_is_not_said_to_have_no_exits(host):
    sample = json.loads(host.run("xentrail top -n 1 --json").out)
    assert sample["exits_per_second"] is sample["hypercalls_per_second"] is None
    assert "only on Xen 4.20 with xen-patches" in host.run(
        "xentrail record -T 0.1 t; xentrail report exits t").err


def test_probes_on_arm(host):
    probes.check_kernel_probes(host, "web")


def test_a_programs_tracepoints_on_arm(host):
    job = begin(host, "--on web -p 'event:shop.*'")
    host.guests["web"].run("lab-shop")
    job.stop().checked()
    recording = Recording(host)
    assert recording.events("web", "shop.open") and recording.events("web", "shop.lists")


def test_sockets_on_arm(host):
    check_every_call(host, host.guests["web"])
    check_rarer_ways(host, host.guests["web"])


def test_uprobes_breakpoints_and_stacks_are_refused_on_arm(host):
    for line, tag, words in (
            ("break --on web --process a --at b --user c", "break-not-allowed", "x86-64"),
            ("record --on web -p uprobe:lab-probed:probed_weigh no", "probe-unsupported", "crash"),
            ("record --on web --sockets --stacks no", "probe-unsupported", "unwound on AArch64")):
        refused = host.run(f"xentrail {line}", check=False)
        assert tags(refused.err) == {tag} and words in refused.err
    assert "only on x86-64" in host.guests["web"].run(
        "echo break = nginx >conf; xentrail-agent -c conf", check=False).err


def test_a_guest_is_probed_while_it_runs_on_two_cpus_at_once(host):
    web = host.guests["web"]
    web.run("for cpu in 1 2; do taskset $cpu lab-load spin 20 1 >/dev/null 2>&1 & "
            "echo $! >>loads; done")
    try:
        job = begin(host, "--node-timeout 90 --on web "
                    """-p 'tracepoint:syscalls:sys_enter_clock_nanosleep /comm == "caller"/' """
                    """-p 'kprobe:do_sys_openat2(path=arg1:ustring) /path ~ "/no/*"/'""")
        web.run(f"taskset 1 lab-probed {CALLS} 2000 & taskset 2 lab-probed {CALLS} 2000; wait")
        job.stop().checked()
    finally:
        web.load()
    recording = Recording(host)
    for name in "kprobe.do_sys_openat2", "tracepoint.syscalls.sys_enter_clock_nanosleep":
        calls = recording.events("web", name)
        assert collections.Counter(call["vcpu"] for call in calls) == {0: CALLS, 1: CALLS}
        assert all(call["cpu"] in (None, call["vcpu"]) for call in calls)
        assert sum(one["vcpu"] != then["vcpu"] for one, then in zip(calls, calls[1:])) > 20
    vcpus = read_json(recording.path, "report", "runstate")["vcpus"]
    assert sum(row["running_ns"] for row in vcpus
               if row["domain"] == web.domid) > recording.info["duration_ns"]
    assert web.run(LEFTOVERS).out == ""
