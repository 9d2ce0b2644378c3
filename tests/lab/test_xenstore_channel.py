"""Guests that cannot grant pages, as RHEL's kernels cannot, so that all goes through xenstore."""

import base64
import json
import re
import signal
import time

import pytest
from agents import LOG, start_agent, stop_agent, without_vchan
from host import read_events, tags
from recordings import READ, READ_OFTEN, READS, SYNCS, Recording, await_no_probes, begin

pytestmark = pytest.mark.boot("agents")

STOPPED = ("stopped", True)
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@pytest.fixture
def web(host):
    with without_vchan(host.guests["web"]) as guest:
        yield guest


def await_no_channels(host, guest):
    keys = f"/local/domain/{guest.domid}/data/xentrail/c"
    host.run(f'while [ "$(xenstore-ls {keys})" ]; do sleep 0.3; done', timeout=30)


@pytest.mark.boot("xenserver-4.14")
def test_a_guest_with_neither_grant_module_is_traced_and_the_access_log_learns_nothing(host):
    guest = host.create_guest("rhel").wait_for_boot()
    keys = f"/local/domain/{guest.domid}/data"
    # The lab's own commands need gntdev, so the rest is told through xenstore.
    guest.run(f"""setsid sh -c 'until rmmod xen_gntdev; do sleep 0.3; done
        rmmod xen_gntalloc xen_evtchn
        static-xentrail-agent 2>{LOG} &
        until xenstore-read data/work; do sleep 0.3; done
        {READ_OFTEN}
        xenstore-write data/done "$(ls /dev/xen; cat {LOG})"' </dev/null >/dev/null 2>&1 &""")
    host.run(f"until xenstore-read {keys}/xentrail/agent; do sleep 0.5; done")
    job = begin(host, f"--on rhel {READS}")
    said = host.run(f"xenstore-write {keys}/work 1; "
                    f"until xenstore-read {keys}/done; do sleep 0.5; done").out
    job.stop().checked()

    assert "xenbus" in said and "gnt" not in said.split("xentrail-agent")[0]
    assert "[no-vchan]" in said
    recording = Recording(host)
    assert recording.endings("rhel") == [STOPPED] and len(recording.events("rhel", READ)) == 5000
    await_no_channels(host, guest)
    logged = host.run("cat /var/log/xen/xenstored-access.log*").out
    firsts = re.findall(r"xentrail/c/\w+/(?:agent|home)/0 0 (\S{8})", logged)
    assert len(firsts) == 2 and not any(base64.b64decode(one)[:4] == ZSTD_MAGIC for one in firsts)


def test_two_sessions_follow_it_beside_a_guest_with_a_vchan(host, web):
    first = begin(host, f"--on web,db {READS} --follow")
    second = begin(host, f"--on web {SYNCS}", "other")
    for guest in host.guests.values():
        guest.run(f"{READ_OFTEN}; sync")
    assert host.run(f"xenstore-ls /local/domain/{web.domid}/data/xentrail/c").out.count(
        "status") == 4
    for job in first, second:
        job.stop().checked()
    recording = Recording(host)
    assert [len(recording.events(name, READ)) for name in ("web", "db")] == [5000, 5000]
    assert len(Recording(host, "other").events("web")) == 1
    await_no_channels(host, web)


@pytest.mark.long
def test_no_probe_outlives_a_killed_home_and_a_pause_is_not_taken_for_its_death(host, web):
    paused = begin(host, f"--on web {SYNCS}", "paused")
    killed = begin(host, f"--on web {SYNCS}")
    web.run("sync")
    host.run("xl pause web; sleep 19; xl unpause web")
    killed.stop(signal.SIGKILL)
    web.run("sync")
    host.run("xentrail pull out")
    web.run("sync")
    paused.stop().checked()
    await_no_probes(web)
    assert len(Recording(host, "paused").events("web")) == 3
    after = Recording(host)
    assert after.endings("web") == [("home-died", True)] and len(after.events("web")) == 2


@pytest.mark.soak
def test_a_home_that_was_stopped_does_not_blame_the_agent(host, web):
    job = begin(host, f"--on web {SYNCS}")
    time.sleep(1)
    job.signal(signal.SIGSTOP)
    await_no_probes(web)
    job.signal(signal.SIGCONT)
    job.expect(r"(?s)stopped for over 15.*\[home-died\].*web: has started")
    job.stop()
    assert Recording(host).endings("web") == [("home-died", True), STOPPED]


@pytest.mark.long
def test_a_killed_agent_and_a_forged_status_each_end_the_run_at_once(host, web):
    job = begin(host, f"--on web {SYNCS}")
    web.run("sync; sleep 1.5")
    stop_agent(web, "KILL")
    try:
        job.expect(r"\[agent-died\]")
    finally:
        start_agent(web)
    job.expect(r"(?s)node-back.*web: has started")
    assert "incomplete" in tags(job.stop().err)
    assert [run["events"] for run in Recording(host).runs("web")] == [1, 0]

    job = begin(host, f"--on web,db {SYNCS}", "forged")
    web.run("kill -STOP $(pidof xentrail-run); xenstore-write data/xentrail/c/"
            "$(xenstore-ls data/xentrail/c | awk 'NR == 1 { print $1 }')/agent/status '999 0 0 '")
    try:
        job.expect(r"web: .*\[agent-died\]")
    finally:
        web.run("kill -CONT $(pidof xentrail-run)")
    job.stop()
    assert Recording(host, "forged").endings("db") == [STOPPED]
    await_no_probes(web)


@pytest.mark.long
def test_nodes_tells_a_live_agent_from_one_that_was_killed_with_all_its_processes(host, web):
    def find_silent():
        nodes = json.loads(host.run("xentrail nodes --json").out)
        return [node["name"] for node in nodes if node["is_silent"]]

    assert find_silent() == []
    web.run("all=$(grep -l '^xentrail' /proc/[0-9]*/comm | cut -d/ -f3); "
            "kill -STOP $all; kill -KILL $all")
    try:
        assert find_silent() == ["web"]
        assert "does not answer" in host.run("xentrail nodes web").out
    finally:
        start_agent(web)
    assert find_silent() == []
    await_no_channels(host, web)


@pytest.mark.soak
def test_the_crash_file_of_a_guest_that_outruns_its_channel_has_its_last_seconds(host):
    guest = host.create_guest("doomed", memory=512).wait_for_boot()
    guest.run("rmmod xen_gntalloc")
    start_agent(guest)
    # Random text does not compress.
    guest.run("head -c 3000000 /dev/urandom | base64 | tr -d '\\n' >text")
    job = begin(host, "-M 8M --on-crash --on doomed -p 'kprobe:ksys_write(text=arg1:ustring)'")
    guest.run("(while :; do dd if=text of=/dev/null bs=1000; done & "
              "sleep 20; echo c >/proc/sysrq-trigger) >/dev/null 2>&1 &")
    job.expect(r"out\.crash1")
    job.stop()
    crash = Recording(host, "out.crash1")
    run, = crash.runs("doomed")
    assert run["lost"] > run["discarded"], "it has not outrun its channel"
    last = max(event["time_ns"] for event in read_events(crash.path, "--from", "15s")
               if event["node"] and event["event"] != "lost")
    assert crash.info["duration_ns"] - last < 3e9


@pytest.mark.soak
def test_a_large_pull_that_is_cut_is_resumed_whole(host, web):
    job = begin(host, "--on web -p 'tracepoint:raw_syscalls:*' --max-data 32M")
    web.run("lab-rate 20000")
    job.signal(signal.SIGINT)
    job.expect("pulling its data")
    time.sleep(4)
    job.stop(signal.SIGKILL)
    before, = Recording(host).runs("web")
    host.run("xentrail pull out")
    after, = Recording(host).runs("web")
    assert 0 < before["events"] < after["events"] and not before["is_pulled"]
    assert after["is_pulled"] and after["lost"] == after["discarded"]


@pytest.mark.long
def test_a_granted_home_reaches_it(host, web):
    db = host.guests["db"]
    host.run("xentrail grant db web")
    try:
        job = db.start(f"xentrail record -v -r 0 --home db --on web {SYNCS} -T 4 out")
        job.expect("step 6")
        web.run("sync; sync")
        assert "web: 2 events" in job.wait().checked().err
    finally:
        host.run("xentrail grant dom0 web")
        db.run("rm -rf out")


@pytest.mark.long
def test_its_events_are_kept_when_it_is_saved_and_no_key_stays_when_it_is_destroyed(host):
    guest = host.create_guest("moved").wait_for_boot()
    guest.run("rmmod xen_gntalloc")
    start_agent(guest)
    job = begin(host, f"--on moved {SYNCS} --follow")
    guest.run("sync; sleep 1.5")
    guest.save_and_restore()
    job.expect(r"(?s)node-back.*moved: has started")
    guest.run("sync; sync; sleep 1.5")
    assert guest.run("cat /proc/sys/kernel/tainted; pidof xentrail-stale", check=False).out == "0\n"
    guest.destroy()
    job.expect(r"(?s)node-back.*moved: has started.*\[destroyed\]")
    job.stop()
    assert [run["events"] for run in Recording(host).runs("moved")] == [1, 2]
    assert host.run(f"xenstore-ls /local/domain/{guest.domid}", check=False).status == 1
