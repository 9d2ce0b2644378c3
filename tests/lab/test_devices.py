"""Sampling guests' disks and interfaces from dom0, with no agent."""

import signal

import pytest
from agents import start_agent, stop_agent
from causes import keep, reading, record, says, why
from host import read_events, read_json, tags
from recordings import Recording
from stock_reader import xenalyze
from xenlab import Disk

pytestmark = pytest.mark.boot("why-credit2")


@pytest.fixture
def scheduler():
    return "credit2"


def disks(trace, *options):
    return {row["name"]: row for row in read_json(trace, "report", "disk", *options)["disks"]}


# Shell builtins alone run between the two readings, so the guest is not held up meanwhile.
MEASURE = """mkfifo never; exec 3<>never; rm never
    for wait in 1 3; do read -t $wait <&3; read line </sys/block/xvda/stat; echo $line; done"""


@pytest.mark.parametrize("delay_ms, readers, rings", [
    (25, 1, {}),
    (25, 6, {"queues": 2, "page_order": 2}),
    pytest.param(5, 1, {}, marks=pytest.mark.soak),
    pytest.param(100, 1, {}, marks=pytest.mark.soak)])
def test_the_latency_is_what_the_guest_measures(host, victim, other, delay_ms, readers, rings):
    with reading(host, victim, delay_ms, ["reads"] * readers, **rings):
        job = host.begin("xentrail record -e sched.min t")
        before, after = (line.split() for line in victim.run(MEASURE).out.splitlines())
        job.stop().checked()
    count, time_ms = (int(after[place]) - int(before[place]) for place in (0, 3))
    trace = keep(host, "t", f"disk-{delay_ms}-{readers}")
    disk = disks(trace, "--from", "-3s")["victim"]
    assert disk["mean_latency_ns"] == pytest.approx(1e6 * time_ms / count, rel=0.15)
    assert disk["mean_in_flight"] == pytest.approx(readers, rel=0.35)
    disk = disks(trace)["victim"]
    assert disk["read_bytes_per_second"] == pytest.approx(4096 * disk["per_second"], rel=0.2)
    assert (disk["device"], disk["backing"], disk["store"]) == ("xvda", "dm-0", "ram0")
    assert disk["full_share"] == disk["written_bytes_per_second"] == 0
    answer = why(trace, "victim")
    assert answer["verdict"] == "disk" and says(answer, "dm-0 finished .* time went there")
    assert "disk" in why(trace, "other")["not_examined"]
    assert f"|-- Domain {victim.domid} --|" in xenalyze(trace)


def test_an_idle_disk_is_not_blamed_and_sampling_can_be_left_out(host, victim, other):
    with reading(host, victim, 25, loads=["spin 1 30"]):
        idle = record(host, "idle-disk", "-e sched.min", seconds=1)
        victim.load("reads")
        host.run("xentrail record --no-devices -T 0.6 a; xentrace --describe -D -T 0.6 b")
    answer = why(idle, "victim")
    assert "disk" not in answer["not_examined"] and disks(idle)["victim"]["requests"] == 0
    assert "disk" not in {cause["cause"] for cause in answer["causes"]}
    for name in "ab":
        assert not read_events(host.fetch(name), "--filter", 'event ~ "device.*"')


def test_a_stuck_disk_fires_a_trigger_and_is_a_stall(host, victim, other):
    with reading(host, victim, 0, loads=["reads 1 20"]):
        job = host.begin("xentrail record -e sched.min -M 8M --trigger-stuck 1s t")
        host.run("sleep 1.5")
        assert host.run("ls t.snap1", check=False).status
        host.run("dmsetup suspend --noudevsync --nolockfs disk")
        try:
            job.expect(r"(?s)triggered by .*device\.disk of xvda in d\d+ \(victim.*t\.snap1", 30)
        finally:
            host.run("dmsetup resume --noudevsync disk")
        job.stop().checked()
    snapshot = host.fetch("t.snap1")
    answer = why(snapshot, "victim")
    assert answer["verdict"] == "disk" and says(answer, "got no answer from its disk xvda")
    assert 0.5e9 < disks(snapshot)["victim"]["longest_stuck_ns"] < 10e9


def test_nonsense_in_a_ring_spoils_only_its_own_guests_figures(host, victim, other):
    with reading(host, victim, 25):
        host.disk.attach(other)
        ref = other.start("lab-provoke scribble 0").expect(r"ref (\d+)")[1]
        other.run(f"xenstore-write device/vbd/51712/ring-ref {ref}")
        job = host.begin("xentrail record -e sched.min t")
        host.run("until xentrail dump t | grep -q device.fault; do sleep 1; done")
        job.stop().checked()
        other.run("killall lab-provoke")
        host.disk.detach(other)
    rows = disks(host.fetch("t"))
    assert rows["other"]["requests"] is None and rows["victim"]["mean_latency_ns"] > 20e6
    said = host.run("xentrail report disk t")
    assert "bad-ring" in tags(said.err) and "so does xvda of other" in said.out


@pytest.mark.parametrize("act", [
    "unplug",
    *(pytest.param(act, marks=pytest.mark.soak) for act in ("destroy", "save", "reboot"))])
def test_a_stopped_collector_holds_up_no_guest(host, victim, act):
    guest = victim
    if act != "unplug":
        guest = host.create_guest("passing", on_reboot="destroy").wait_for_boot()
    host.disk.set_delay(0)
    host.disk.attach(guest)
    guest.run("dd if=/dev/xvda of=/dev/null iflag=direct bs=4k count=8")
    job = host.begin("xentrail record -e sched.min t")
    host.run("until xentrail dump t | grep -q device.connection; do sleep 0.5; done")
    job.signal(signal.SIGSTOP)
    host.run("kill -STOP $(pidof xentrail-owner)")
    try:
        if act == "unplug":
            host.disk.detach(guest)
            assert "still in use" not in guest.run("dmesg").out
        else:
            if act == "reboot":
                guest.run("(sleep 0.2; reboot -f) >/dev/null 2>&1 &")
            else:
                host.run("xl destroy passing" if act == "destroy" else "xl save passing /dev/null")
            host.run(f"while xl list {guest.domid}; do sleep 0.3; done", timeout=30)
    finally:
        host.run("kill -CONT $(pidof xentrail-owner)")
        job.signal(signal.SIGCONT)
    host.run("sleep 1.5")
    job.stop().checked()
    assert "bad-ring" not in tags(host.run("xentrail report disk t").err)


def test_an_agent_in_dom0_times_each_request(host, victim, other):
    start_agent(host)
    try:
        with reading(host, victim, 25, ["reads"]):
            host.run("xentrail record -e sched.min --on dom0 -p 'tracepoint:block:block_bio_queue' "
                     "-p 'tracepoint:block:block_bio_complete' -T 1.5 out")
    finally:
        stop_agent(host)
    timed, = read_json(Recording(host).path, "report", "disk")["timed"]
    assert timed["where"] == "dm-0" and timed["requests"] > 10
    assert 20e6 < timed["median_ns"] <= timed["p99_ns"] < 500e6


@pytest.mark.soak
@pytest.mark.boot("patched")
def test_the_patches_time_each_request(host):
    web, disk = host.guests["web"], Disk(host)
    disk.set_delay(25)
    disk.attach(web)
    try:
        web.load("reads")
        trace = record(host, "timed-disk", "-e sched.min,hw.evtchn")
    finally:
        web.load()
        disk.detach(web)
    answer = read_json(trace, "report", "disk")
    (timed,), (sampled,) = answer["timed"], answer["disks"]
    assert timed["where"] == "ring" and 20e6 < timed["median_ns"] <= timed["p99_ns"]
    assert sampled["mean_latency_ns"] == pytest.approx(timed["mean_ns"], rel=0.15)
