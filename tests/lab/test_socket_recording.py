"""`record --sockets` beside what lab-traffic knows that it did. Two recordings serve nearly all."""

import itertools
import json
import shutil
import subprocess
from signal import SIGUSR1
from types import SimpleNamespace

import pytest
from agents import start_agent, stop_agent
from host import read_events, read_json, tags
from recordings import Recording, begin
from socket_truth import (PAYLOAD, PROTOCOLS, Traffic, check_exactly, check_rarer_ways, parse_truth,
                          what_of)
from xenlab import BUILD

pytestmark = pytest.mark.boot("network")

HOOKED = "cat /sys/kernel/tracing/enabled_functions"
PATIENT = "--node-timeout 60"


def waiting(domain, command):
    job = domain.start(command)
    job.waiter = int(job.expect(r"waiting as (\d+)")[1])
    return job


def release(domain, job):
    domain.run(f"kill -USR1 {job.waiter}")
    return job.wait().checked().out


def record_everything(host):
    """In dom0, every scene, with stacks and payload; in web, a name and a pid; in db, a port."""
    web, db = host.guests["web"], host.guests["db"]
    for variant in "bare", "framed", "32":
        shutil.copy(BUILD / f"lab/traffic-{variant}", host.share)
    host.run("cp /share/traffic-* .")
    web.run("for name in by-pid by-a-very-long-name; do ln -sf /usr/bin/lab-traffic $name; done")
    midway = waiting(host, "lab-traffic midway")
    chosen = waiting(web, "./by-pid wait ports")
    job = begin(host, f"{PATIENT} -p 'dom0:socket:*(stacks, payload={PAYLOAD}, children, "
                f"pid={midway.waiter}, process=lab-traffic, process=traffic-32, "
                "process=traffic-bare, process=traffic-framed)' "
                "-p dom0:tracepoint:sched:sched_switch "
                f"-p 'web:socket:*(process=by-a-very-long-name, pid={chosen.waiter})' "
                "-p 'db:socket:*(port=7001)'")
    hooked = db.run(f"lab-traffic ports >/dev/null; {HOOKED}").out
    midway.signal(SIGUSR1)
    said = midway.wait().checked().out
    said += host.run("lab-traffic calls wrap reuse short writers && ./traffic-32 calls").out
    lingering = [waiting(host, f"./traffic-{variant} stack") for variant in ("bare", "framed")]
    by_pid = release(web, chosen)
    by_name = web.run("./by-pid ports >/dev/null; ./by-a-very-long-name ports").out
    result = job.stop().checked()
    said += "".join(release(host, each) for each in lingering)
    recording = Recording(host)
    return SimpleNamespace(
        path=recording.path, info=recording.info, result=result, truth=parse_truth(said),
        chosen=parse_truth(by_pid + by_name), hooked=(hooked, db.run(HOOKED).out),
        **{node: Traffic(recording.path, node) for node in ("dom0", "web", "db")})


@pytest.fixture(scope="module")
def everything(lab):
    """The tests that only read it need no tidying of the lab after each."""
    host = lab.boot("network")
    try:
        return record_everything(host)
    finally:
        host.run("rm -rf out traffic-*")


@pytest.mark.parametrize("name", [*PROTOCOLS, *(f"32-{name}" for name in PROTOCOLS)])
def test_every_call_is_recorded_and_linked(everything, name):
    protocol = PROTOCOLS[name.removeprefix("32-")]
    deeds = everything.truth[name]
    assert len({(deed.what, deed.call) for deed in deeds}) == 14
    check_exactly(everything.dom0, name, deeds, protocol in ("tcp", "unix_stream"))
    assert {event["protocol"] for event in everything.dom0.events_of(name)} == {protocol}


@pytest.mark.parametrize("name", PROTOCOLS)
def test_both_ends_have_their_addresses(everything, name):
    server = {"4": "127.0.0.1:7000", "6": "[::1]:7000"}.get(name[-1], "@lab-7000")
    lines = everything.dom0.lines_of(name)
    assert {(line["send"]["remote"], line["receive"]["local"]) for line in lines} == {
        (server, server)}
    assert all(line["send"]["local"] == line["receive"]["remote"] for line in lines)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_payload_is_what_was_moved_up_to_the_length(everything, name):
    assert [bytes(event["payload"]).hex() for event in everything.dom0.events_of(name)] == [
        deed.start[:2 * PAYLOAD] for deed in everything.truth[name]]
    big = everything.dom0.events_of(f"big-{name}")
    for deed in everything.truth[f"big-{name}"][:2]:
        first = next(event for event in big if what_of(event) == deed.what)
        assert bytes(first["payload"]).hex() == deed.start[:2 * PAYLOAD]


def test_there_is_neither_payload_nor_stack_unless_they_are_asked_for(everything):
    events = everything.web.events + everything.db.events
    assert events and not any(event["payload"] or event["stack"] for event in events)


@pytest.mark.parametrize("name", [*(f"big-{name}" for name in PROTOCOLS),
                                  "short-tcp4", "short-stream"])
def test_a_long_write_counts_as_much_as_the_kernel_took(everything, name):
    taken = everything.truth[name][0].count
    lines = everything.dom0.lines_of(name)
    assert 1000 < taken < 400000
    assert all(line["send"] and line["receive"] for line in lines)
    assert sum(line["bytes"] for line in lines) == taken


def test_sequence_numbers_count_on_past_32_bits(everything):
    check_exactly(everything.dom0, "wrap", everything.truth["wrap"], True)
    for what in "send", "receive":
        firsts = [int(event["first"]) for event in everything.dom0.events_of("wrap")
                  if what_of(event) == what]
        assert firsts == sorted(firsts) and firsts[0] < 2**32 < firsts[-1]


def test_connections_on_the_same_ports_are_told_apart(everything):
    names = "reuse1", "reuse2", "reuse3"
    for name in names:
        check_exactly(everything.dom0, name, everything.truth[name], True)
    sends = [everything.dom0.events_of(name)[0] for name in names]
    assert {(send["local_port"], send["remote_port"]) for send in sends} == {(7001, 7000)}


@pytest.mark.parametrize("name", ["two-tcp4", "two-stream"])
def test_each_byte_of_two_writers_is_linked_to_the_one_that_wrote_it(everything, name):
    lines = everything.dom0.lines_of(name)
    assert all(line["send"] and line["receive"] for line in lines)
    lines.sort(key=lambda line: (line["send"]["first"], line["receive"]["first"]))
    runs = [(tid, sum(line["bytes"] for line in run))
            for tid, run in itertools.groupby(lines, lambda line: line["send"]["tid"])]
    assert runs == [(deed.tid, deed.count) for deed in everything.truth[name]]
    assert any(count % 400000 for _, count in runs), "no write was interrupted by the other writer"


@pytest.mark.parametrize("name, reason", [("tcp4", "sent-earlier"), ("stream", "unplaced")])
def test_a_trace_can_start_in_the_middle_of_a_connection(everything, name, reason):
    lines = everything.dom0.lines_of(f"midway-{name}")
    assert sorted((line["bytes"], line.get("reason"), bool(line["send"])) for line in lines) == [
        (50, reason, False), (100, None, True)]
    deeds = sorted(everything.truth[f"asleep-{name}"], key=lambda deed: deed.what, reverse=True)
    check_exactly(everything.dom0, f"asleep-{name}", deeds, True)


def test_a_receive_tells_how_it_waited(everything):
    for name in "asleep-tcp4", "asleep-stream":
        send, receive = everything.dom0.events_of(name)
        assert receive["last_arrived"] >= receive["woken"] > receive["resumed"] > 0
        assert receive["took"] == 0 < send["took"], "only the read began before the trace"
    for name in PROTOCOLS:
        events = everything.dom0.events_of(name)
        assert all(event["took"] > 0 for event in events)
        known = [event["first_arrived"] >= event["last_arrived"] > 0
                 for event in events if what_of(event) != "send"]
        # sendfile and splice add to a Unix stream's last buffer, which keeps two times only.
        assert known.count(False) <= (4 if name == "stream" else 0) < known.count(True)


def test_times_agree_with_the_kernels_own_events(everything):
    """By tracefs, the thread must be running at each event."""
    running, checked = None, 0
    for event in read_events(everything.path, "--filter", 'node == "dom0"'):
        if event["event"].endswith("sched_switch"):
            running = event["fields"]["next_pid"]
        elif event["event"].startswith("socket."):
            assert event["fields"]["tid"] == running
            assert event["fields"]["blur"] == 0
            checked += 1
    assert checked > 300
    assert everything.info["sockets"]["early_receives"] == 0


@pytest.mark.parametrize("name, depth", [("bare-near", 3), ("framed-near", 3),
                                         ("bare-deep", 2), ("framed-deep", 3)])
def test_a_stack_has_functions_files_and_lines(everything, name, depth):
    (event,) = everything.dom0.events_of(name)
    ours = [frame for frame in event["stack"] if frame["file"].endswith("tools/traffic.c")]
    assert [(frame["function"].split(".")[0], frame["line"]) for frame in ours[:depth]] == [
        (deed.call, deed.count) for deed in everything.truth[name][:depth]]
    assert "write" in event["stack"][0]["function"]


def test_the_stack_of_a_32_bit_program_is_read_too(everything):
    event = next(event for event in everything.dom0.events_of("32-seqpacket")
                 if event["call"] == "write")
    assert event["stack"] and all(int(frame["address"], 0) < 2**32 for frame in event["stack"])


def test_only_the_chosen_name_and_pid_are_recorded(everything):
    assert set(everything.chosen) == {"by-pid", "by-a-very-long-"}
    assert len(everything.web.events) == 24
    for name, deeds in everything.chosen.items():
        check_exactly(everything.web, name, deeds, True)
    assert "no-process" in tags(everything.result.err)


def test_only_the_chosen_port_is_recorded(everything):
    assert [(line["send"]["protocol"], line["send"]["remote"], line["receive"]["local"])
            for line in sorted(everything.db.lines, key=lambda line: line["send"]["time_ns"])] == [
                ("tcp", "127.0.0.1:7001", "127.0.0.1:7001"), ("udp", "[::1]:7001", "[::1]:7001")]
    assert len(everything.db.events) == 4


def test_nothing_was_lost_and_babeltrace2_reads_as_many_events(everything):
    assert read_json(everything.path, "flows")["lost_events"] == 0
    theirs = subprocess.run(["babeltrace2", everything.path / "nodes/dom0"], capture_output=True,
                            check=True)
    assert theirs.stdout.count(b" socket.") == len(everything.dom0.events)


def test_the_hooks_go_with_the_session(everything):
    during, after = everything.hooked
    assert "release_sock" in during and "unix_stream" not in during
    assert after == ""


@pytest.fixture
def reconfigure(host):
    """Gives db another agent, and afterwards its usual one."""
    db = host.guests["db"]

    def restart(settings, program="xentrail-agent"):
        stop_agent(db)
        db.run(f"printf '{settings}' >agent.conf")
        start_agent(db, f"{program} -c /tmp/agent.conf")
        return db
    yield restart
    db.run("umount /sys/kernel/btf", check=False)
    stop_agent(db)
    start_agent(db)


def test_a_launcher_is_followed_and_what_finds_no_room_is_counted(host, reconfigure):
    web, db = host.guests["web"], reconfigure("buffer-size = 32K", "static-xentrail-agent")
    for guest in web, db:
        guest.run("""printf '#!/bin/sh\\n"$@"; exit\\n' >launcher; chmod +x launcher""")
    elder = waiting(web, "./launcher sh -c 'lab-traffic wait ports; exit'")
    job = begin(host, f"{PATIENT} --on web,db --sockets --process launcher --children")
    said = release(web, elder) + web.run(
        "lab-traffic ports >/dev/null; ./launcher sh -c 'lab-traffic ports; exit'").out
    made = int(db.run("run=$(grep -l xentrail-run /proc/[0-9]*/comm | cut -d/ -f3); "
                      "kill -STOP $run; ./launcher lab-traffic flood; kill -CONT $run").out)
    job.stop().checked()

    recording = Recording(host)
    deeds = parse_truth(said)["lab-traffic"]
    assert len({deed.tid for deed in deeds}) == 2
    check_exactly(Traffic(recording.path, "web"), "lab-traffic", deeds, True)
    flood = Traffic(recording.path, "db")
    lost = read_json(recording.path, "flows")["lost_events"]
    assert 0 < len(flood.events) < lost and len(flood.events) + lost == made


def test_run_records_one_program_and_its_children(host):
    other = waiting(host, "lab-traffic wait ports")
    said = host.run("xentrail-agent run --sockets --payload 4K -o out -- sh -c "
                    f"'kill -USR1 {other.waiter}; lab-traffic ports calls; exit'").out
    assert other.wait().checked().out
    traffic = Traffic(Recording(host).path, "lab-dom0")
    check_exactly(traffic, "lab-traffic", parse_truth(said)["lab-traffic"], True)
    for name in PROTOCOLS:
        (sent, *_), (got, *_) = ([event["payload"] for event in traffic.events_of(f"big-{name}")
                                  if what_of(event) == what] for what in ("send", "receive"))
        assert len(sent) == 4096 and sent == got


@pytest.mark.boot("agents")
def test_a_vcpu_that_comes_online_loses_nothing_and_is_soon_timed_exactly(host):
    web, online = host.guests["web"], "/sys/devices/system/cpu/cpu1/online"
    web.run(f"ip link set lo up; echo 0 >{online}")
    try:
        job = begin(host, f"{PATIENT} --on web --sockets")
    finally:
        web.run(f"echo 1 >{online}")
    twice = "taskset 2 sh -c 'lab-traffic ports; sleep 1; lab-traffic ports'"
    said = web.run(f"{twice}; echo 0 >{online}; echo 1 >{online}; {twice}").out
    job.stop().checked()

    events = read_events(Recording(host).path, "--filter", 'event ~ "socket.*"')
    assert [(event["vcpu"], event["fields"]["tid"]) for event in events] == [
        (1, deed.tid) for deed in parse_truth(said)["lab-traffic"]]
    assert [next(its)["fields"]["blur"] == 0
            for _, its in itertools.groupby(events, lambda event: event["fields"]["pid"])] == [
                False, True, False, True]


def abilities(host, node):
    nodes = json.loads(host.run("xentrail nodes --json").out)
    return next(row["abilities"] for row in nodes if row["name"] == node)


def refusal(host, options):
    result = host.run(f"xentrail record --on db {options} -T 100ms out", check=False)
    assert result.status == 1
    return result.err


def test_a_kernel_without_btf_says_so_and_its_other_probes_work(host, reconfigure):
    assert "socket" in abilities(host, "db")
    host.guests["db"].run("mount -t tmpfs none /sys/kernel/btf")
    db = reconfigure("")
    assert "socket" not in abilities(host, "db")
    said = refusal(host, "--sockets")
    assert "no-btf" in tags(said) and "db: socket:*: this kernel has no BTF" in said

    job = begin(host, "--on db --sockets -p kprobe:ksys_sync --best-effort")
    db.run("sync")
    assert "no-btf" in tags(job.stop().err)
    assert len(Recording(host).events("db")) == 1


def test_the_configuration_can_forbid_sockets_or_their_contents(host, reconfigure):
    reconfigure("allow = kprobe")
    assert abilities(host, "db") == ["kprobe"]
    assert "allows no socket" in refusal(host, "--sockets")
    reconfigure("follow-pointers = no")
    for option in "--stacks", "--payload 8":
        assert "forbids stacks and payload" in refusal(host, f"--sockets {option}")


def test_io_uring_is_linked_and_multipath_tcp_is_counted_as_lost(host):
    check_rarer_ways(host, host.guests["db"])
