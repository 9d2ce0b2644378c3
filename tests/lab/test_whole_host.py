"""Recording guests with the hypervisor: the protocol, the clock, and another home."""

import json
import re
import shutil
import subprocess
import time

import pytest
from agents import start_agent, stop_agent
from host import read_events, read_json, tags
from recordings import LEFTOVERS, READ_OFTEN, READS, SYNCS, TICKS, Recording, begin, check_alignment

pytestmark = pytest.mark.boot("agents")

SEND = ("ip link set lo up; nc -ll -p 5000 -e cat & sleep 0.3; for size in 50 300; do "
        "head -c $size /dev/zero | nc 127.0.0.1 5000 >/dev/null; done; kill $!")


def test_three_domains_and_the_hypervisor_share_a_timeline(host):
    nodes = json.loads(host.run("xentrail nodes --json").out)
    assert [node["name"] for node in nodes] == ["dom0", "web", "db"]
    assert all(node["kernel"].startswith("6.") and "kprobe" in node["abilities"] for node in nodes)

    host.guests["web"].run("rm -rf /var/lib/xentrail/*")
    job = begin(host, "--on web,db,dom0 -p 'kprobe:tcp_sendmsg(size=arg2) /size > 100/'")
    for domain in (host.guests["db"], host, host.guests["web"]):
        domain.run(SEND)
    result = job.stop().checked()
    assert re.findall(r"step (\d)", result.err) == list("1234567")

    recording = Recording(host)
    events = read_events(recording.path)
    sends = [event for event in events if event["event"] == "kprobe.tcp_sendmsg"]
    assert [(send["node"], send["fields"]["size"]) for send in sends] == [
        (node, 300) for node in ("db", "dom0", "web") for _ in ("request", "echo")]
    assert all(send["cpu"] in (0, 1) for send in sends) and len(events) > 100
    for node in ("web", "db", "dom0"):
        printed = subprocess.run(["babeltrace2", recording.path / "nodes" / node], text=True,
                                 capture_output=True, check=True).stdout
        assert printed.count("size = 300") == 2
    assert host.guests["web"].run(f"{LEFTOVERS}; ls /var/lib/xentrail").out == ""
    host.assert_at_rest()


def test_a_recording_knows_its_own_capture_and_nodes(host):
    recordings = []
    for _ in range(2):
        host.run("rm -rf out")
        begin(host, f"--on web,db {SYNCS}").stop().checked()
        recordings.append(Recording(host))
    first, second = (recording.path for recording in recordings)
    manifest = json.loads((first / "manifest.json").read_text())
    assert manifest["capture"]["bytes"] == (first / "xen.trace").stat().st_size

    subprocess.run(["bzip2", first / "xen.trace"], check=True)
    assert read_json(first, "info") == recordings[0].info
    assert recordings[0].info["is_complete"] and not recordings[0].info["left_out"]

    shutil.copy(second / "xen.trace", first)
    shutil.rmtree(first / "nodes/db")
    assert [each["tag"] for each in read_json(first, "info")["left_out"]] == [
        "missing-node", "foreign-capture"]


def test_a_probe_that_fails_in_one_node_is_rolled_back_in_all(host):
    line = f"xentrail record --on web,db {SYNCS} -p db:kprobe:ksys_snyc -T 1ms out"
    result = host.run(line, check=False)
    assert (result.status, tags(result.err)) == (1, {"probe-no-symbol"})
    assert "db: kprobe:ksys_snyc: " in result.err and "ksys_sync" in result.err
    assert host.run("ls").out == ""
    for guest in host.guests.values():
        assert guest.run(LEFTOVERS).out == ""


def test_at_the_agreed_limit_a_node_stops_or_overwrites_and_counts(host):
    web = host.guests["web"]
    probe = f"--on web --max-data 64K {READS}"
    jobs = [begin(host, probe, "stops"), begin(host, f"{probe} -M 1M", "overwrites")]
    web.run(READ_OFTEN)
    assert "max-data" in tags(jobs[0].stop().checked().err)
    jobs[1].stop().checked()
    for name, kind in (("stops", "discarded"), ("overwrites", "overwritten")):
        run, = Recording(host, name).runs("web")
        assert run["events"] + run[kind] == 5000 and 0 < run["events"] < 64 * 1024 / 40


def test_a_pv_guests_events_fall_while_xen_runs_it(host):
    db = host.guests["db"]
    db.load("spin 0 10")
    host.run(f"xentrail record -e sched.min --on db {TICKS} -T 3 out")
    db.load()
    recording = Recording(host)
    assert check_alignment(recording, "db", "same-counter") < 50_000
    assert recording.check_clock("db", "2ms")["share"] < 0.9


@pytest.mark.boot("pvh")
def test_a_pvh_guests_events_do_so_too_across_a_pause(host):
    guest = host.create_guest("hardware", type="pvh", cpus="2").wait_for_boot()
    start_agent(guest)
    guest.load("spin 0 10")
    job = begin(host, f"--on hardware {TICKS}")
    time.sleep(1.5)
    host.run("xl pause hardware; sleep 1; xl unpause hardware")
    time.sleep(1.5)
    job.stop().checked()
    recording = Recording(host)
    assert check_alignment(recording, "hardware", "cpuid-marks") < 50_000
    assert recording.check_clock("hardware", "2ms")["share"] < 0.9
    assert not any(event["event"].startswith("hvm.") for event in read_events(recording.path))


@pytest.mark.long
def test_an_emulated_tsc_is_aligned_by_round_trips_across_a_pause(host):
    guest = host.create_guest("emulated", tsc_mode="always_emulate").wait_for_boot()
    start_agent(guest)
    guest.load("spin 0 10")
    job = begin(host, f"--on emulated {TICKS}")
    time.sleep(1.5)
    host.run("xl pause emulated; sleep 1; xl unpause emulated")
    time.sleep(1.5)
    job.stop().checked()
    # This counter follows Xen's system time, which a starved emulator swings by milliseconds.
    assert 0 < check_alignment(Recording(host), "emulated", "round-trip", 0.75) < 20_000_000


@pytest.mark.long
def test_a_granted_home_traces_its_guests_and_nobody_else_does(host):
    web, db = host.guests["web"], host.guests["db"]
    line = f"xentrail record -r 0 --on web {SYNCS} -T 0.3"
    # An earlier scenario may have made db a home, which it stays after its guests are taken back.
    host.run(f"xenstore-rm /local/domain/{db.domid}/xentrail/guests", check=False)
    assert tags(db.run(f"{line} --home db out", check=False).err) == {"not-home"}
    host.run("xentrail grant db web")
    try:
        assert tags(host.run(f"{line} out", check=False).err) == {"other-home"}
        # Were dom0 to call all the same, the agent would not serve it.
        assert host.run(
            f"xenstore-write /local/domain/{web.domid}/xentrail/calls/0123abcd ''; sleep 1; "
            f"xenstore-ls -p /local/domain/{web.domid}/data/xentrail/c/0123abcd; "
            f"xenstore-rm /local/domain/{web.domid}/xentrail/calls/0123abcd"
        ).out.count(f",r{db.domid})") == 2
        job = db.start(f"xentrail record -v -r 0 --home db --on web {SYNCS} -T 4 out")
        job.expect("step 6")
        web.run("sync; sync")
        assert "web: 2 events" in job.wait().checked().err
        assert db.run("ls out; rm -r out").out.split() == ["manifest.json", "nodes"]
    finally:
        host.run("xentrail grant dom0 web")
    assert db.run("xentrail nodes --json").out.strip() == "[]"
    host.run(f"{line} out")


def test_by_default_an_agent_obeys_only_dom0_and_its_owner_is_told_what_to_change(host):
    web, db = host.guests["web"], host.guests["db"]
    remedy = f'"home = {web.domid}" or "home = any" in /etc/xentrail/agent.conf'
    refused = host.run("xentrail grant web db", check=False)
    assert (refused.status, tags(refused.err)) == (1, {"home-refused"}) and remedy in refused.err
    host.run("xentrail probes db kprobe:ksys_sync")

    # dom0 cannot know better while there is no agent.
    stop_agent(db)
    try:
        assert remedy in host.run("xentrail grant web db").err
        start_agent(db)
        refused = web.run(f"xentrail record -r 0 --home web --on db {SYNCS} no", check=False)
        assert tags(refused.err) == {"home-refused"} and remedy in refused.err
        assert "accepts only domain 0" in web.run("xentrail nodes").out
    finally:
        host.run("xentrail grant dom0 db")
