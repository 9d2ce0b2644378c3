"""What goes wrong in mid-trace: the recording keeps what arrived, and nothing hangs or is left."""

import signal
import struct

import pytest
from agents import LOG, start_agent, stop_agent
from host import read_json, tags
from recordings import (LEFTOVERS, READ, READ_OFTEN, READS, SYNCS, Recording, await_no_probes,
                        begin)

pytestmark = pytest.mark.boot("agents")

STOPPED = ("stopped", True)


@pytest.mark.long
def test_a_guest_that_is_renamed_rebooted_and_destroyed(host):
    guest = host.create_guest("frail", on_reboot="restart").wait_for_boot()
    start_agent(guest)
    job = begin(host, f"--on frail,db {SYNCS} --follow")
    host.run("xl rename frail renamed")
    guest.name = "renamed"
    guest.run("sync; sleep 1.5; (sleep 0.2; reboot -nf) >/dev/null 2>&1 &")
    job.expect(r"frail: the guest has shut down.*\[destroyed\]")

    other_ids = f"xl list | awk '$2 + 0 > {guest.domid} {{ print $2 }}'"
    guest.domid = int(host.run(
        f'until [ "$({other_ids})" ]; do sleep 0.5; done; sleep 1; {other_ids}').out)
    guest.name = host.run(f"xl domname {guest.domid}").out.strip()
    start_agent(guest.wait_for_boot())
    job.expect(r"(?s)node-back.*frail: has started")
    guest.run("sync; sync; sleep 1.5")
    guest.destroy()
    job.expect(r"(?s)has started.*\[destroyed\].*frail: has started.*\[destroyed\]")
    # Our mapping of its pages must not keep it as a zombie.
    assert "null" not in host.run("sleep 0.5; xl list").out
    host.guests["db"].run("sync")
    job.stop().checked()

    recording = Recording(host)
    assert recording.endings("frail") == [("destroyed", False)] * 2
    assert [run["events"] for run in recording.runs("frail")] == [1, 2]
    assert len(recording.events("frail", "lost")) == 2
    assert recording.endings("db") == [STOPPED] and len(recording.events("db")) == 1


def test_a_guest_that_is_paused_at_the_end_is_pulled_later(host):
    db = host.guests["db"]
    job = begin(host, f"--on web,db {SYNCS} --node-timeout 4")
    db.run("sync")
    host.run("xl pause db")
    try:
        result = job.stop()
        assert result.status == 1 and {"silent", "incomplete", "not-pulled"} <= tags(result.err)
        assert "kprobe" in host.run("xentrail nodes db").out
    finally:
        host.run("xl unpause db")
    before = Recording(host)
    assert (before.endings("db"), before.endings("web")) == ([("silent", False)], [STOPPED])
    await_no_probes(db)
    host.run("xentrail pull out")
    after = Recording(host)
    assert after.endings("db") == [STOPPED] and len(after.events("db")) == 1


def test_an_agent_that_is_killed_and_started_again(host):
    db = host.guests["db"]
    job = begin(host, f"--on db {SYNCS}")
    db.run("sync; sleep 1.5")
    stop_agent(db, "KILL")
    try:
        job.expect(r"\[agent-died\]")
        assert db.run(f"sync; {LEFTOVERS}").out == ""
        refused = host.run(f"xentrail record --on db {SYNCS} no", check=False)
        assert tags(refused.err) == {"no-agent"}
    finally:
        start_agent(db)
    job.expect(r"(?s)node-back.*db: has started")
    db.run("sync; sync")
    result = job.stop()
    assert result.status == 1 and "incomplete" in tags(result.err)
    recording = Recording(host)
    assert recording.endings("db") == [("agent-died", True), STOPPED]
    assert [run["events"] for run in recording.runs("db")] == [1, 2]
    assert len(recording.events("db", "lost")) == 1


def test_an_agent_that_is_killed_with_all_its_processes_is_not_taken_for_alive(host):
    db = host.guests["db"]
    job = begin(host, f"--on db {SYNCS}")
    db.run("all=$(pidof xentrail-agent); kill -STOP $all; kill -KILL $all")
    try:
        job.expect(r"\[agent-died\]")
        assert "instance=" in host.run(
            f"sleep 2; xenstore-read /local/domain/{db.domid}/data/xentrail/agent").out
        assert [line.split()[0] for line in host.run("xentrail nodes").out.splitlines()] == [
            "NAME", "dom0", "web"]
        refused = host.run(f"xentrail record --on db {SYNCS} no", check=False)
        assert tags(refused.err) == {"no-agent"}
        result = job.stop()
        assert result.status == 1
        assert tags(result.err) == {"agent-died", "incomplete", "not-pulled"}
    finally:
        start_agent(db)
    host.run("xentrail pull out")


def test_an_agent_is_found_after_its_guest_is_saved_and_restored(host):
    guest = host.create_guest("moved").wait_for_boot()
    start_agent(guest)
    guest.save_and_restore()
    host.run(f"until xenstore-read /local/domain/{guest.domid}/data/xentrail/agent; "
             f"do sleep 0.5; done; xentrail record --on moved {SYNCS} -T 1ms out")


@pytest.mark.long
def test_a_guest_that_is_saved_and_restored_keeps_its_events_and_its_kernel(host):
    """An emulated TSC stands still while the guest is saved, as that of an HVM guest does."""
    guest = host.create_guest("moved", tsc_mode="always_emulate").wait_for_boot()
    guest.run("cd /sys/fs/cgroup; mount -t cgroup2 none .; mkdir $PWD/agent")
    start_agent(guest, "echo 0 >/sys/fs/cgroup/agent/cgroup.procs; xentrail-agent")
    job = begin(host, f"--on moved {SYNCS}")
    # The run is held, so that it is sure to have its probe when the guest is back.
    guest.run("sync; sleep 1.5; kill -STOP $(pidof xentrail-run); pidof xentrail-run >run")
    job.signal(signal.SIGSTOP)
    guest.save_and_restore()
    guest.run("sync; sync; sync; kill -CONT $(cat run)")
    await_no_probes(guest)
    job.signal(signal.SIGCONT)
    job.expect(r"(?s)node-back.*moved: has started")
    guest.run("sync; sync")
    job.stop().checked()

    recording = Recording(host)
    assert recording.endings("moved") == [("destroyed", True), STOPPED]
    assert [(run["events"], run["discarded"]) for run in recording.runs("moved")] == [
        (1, 3), (2, 0)]
    stop_agent(guest)
    stale, = guest.run("pidof xentrail-stale").out.split()
    assert guest.run(f"kill {stale}; sleep 0.3; cat /proc/{stale}/cgroup").out == "0::/\n"
    assert guest.run(f"cat /proc/sys/kernel/tainted; {LEFTOVERS}").out == "0\n"
    assert "run-died" not in tags(guest.run(f"cat {LOG}").out)


@pytest.mark.boot("migration")
@pytest.mark.parametrize("preparation", ["true", "rmmod xen_gntalloc"], ids=["vchan", "xenstore"])
def test_a_guest_that_migrates_keeps_its_events_and_no_probe(host, preparation):
    guest = host.create_guest("moved").wait_for_boot()
    guest.run(preparation)
    start_agent(guest)
    job = begin(host, f"--on moved {SYNCS}")
    guest.run("sync; sleep 1.5")
    guest.migrate()
    job.expect(r"(?s)node-back.*moved: has started")
    guest.run("sync; sync")
    job.stop().checked()

    recording = Recording(host)
    assert recording.endings("moved") == [("destroyed", True), STOPPED]
    assert [run["events"] for run in recording.runs("moved")] == [1, 2]
    assert read_json(recording.path, "why", "moved")["verdict"] == "restarted"
    assert guest.run(f"cat /proc/sys/kernel/tainted; {LEFTOVERS}").out == "0\n"


def test_home_is_killed(host):
    db = host.guests["db"]
    db.run("rm -rf /var/lib/xentrail/*")
    job = begin(host, f"--on db {SYNCS}")
    db.run("sync")
    job.stop(signal.SIGKILL)
    await_no_probes(db)
    host.assert_at_rest()
    before = Recording(host)
    assert before.info["records"] > 0 and before.endings("db")[0][1] is False
    host.run("xentrail pull out")
    after = Recording(host)
    assert after.endings("db") == [("home-died", True)] and len(after.events("db")) == 1
    assert db.run("ls /var/lib/xentrail").out == ""


def test_homes_disk_is_full(host):
    host.run("mkdir disk; mount -t tmpfs -o size=150k tmpfs disk")
    job = begin(host, f"-e 0x41000 -r 0 --on db {READS}", "disk/out")
    host.guests["db"].run(READ_OFTEN)
    result = job.stop()
    assert result.status == 1 and {"disk-full", "not-pulled"} <= tags(result.err)
    assert len(Recording(host, "disk/out").events("db", READ)) < 5000
    host.run("mount -o remount,size=8m disk; xentrail pull -r 0 disk/out")
    assert len(Recording(host, "disk/out").events("db", READ)) == 5000


def test_a_guests_disk_is_full(host):
    db = host.guests["db"]
    stop_agent(db)
    db.run("mount -t tmpfs -o size=100k tmpfs /var/lib/xentrail")
    try:
        start_agent(db)
        job = begin(host, f"--on db {READS}")
        db.run(READ_OFTEN)
        assert "disk-full" in tags(job.stop().checked().err)
    finally:
        stop_agent(db)
        db.run("umount /var/lib/xentrail")
        start_agent(db)
    run, = Recording(host).runs("db")
    assert run["discarded"] > 0 and run["events"] + run["discarded"] == 5000


def message(kind, body=b"", version=1, length=None):
    return (struct.pack("<IHH", length or len(body), kind, version) + body).hex()


@pytest.mark.long
def test_a_rogue_agent_harms_neither_dom0_nor_another_node(host):
    scripts = [("ff" * 16, "bad-message"), (message(4, length=1 << 30), "bad-message"),
               (message(4, version=2), "protocol"), (message(2, b"text=\x1b[2J\0"), "flood"),
               ("-", "silent"), ("corrupt", "silent")]
    db = host.guests["db"]
    stop_agent(db)
    try:
        db.run("lab-rogue 2")
        result = host.run(f"xentrail nodes; xentrail record --on db {SYNCS} no", check=False)
        assert tags(result.err) == {"protocol"} and "\x1b" not in result.out

        db.start(f"lab-rogue 1 {' '.join(script for script, _ in scripts)}").expect("ready")
        for number, (_, tag) in enumerate(scripts):
            result = host.run(f"xentrail record -v --on web,db -p tracepoint:sched:sched_switch "
                              f"-e sched.min --best-effort --node-timeout 3 -T 1ms out{number}")
            assert tag in tags(result.err) and "\x1b" not in result.err
            assert "web: its data is safely stored" in result.err
    finally:
        start_agent(db)
    host.assert_at_rest()
