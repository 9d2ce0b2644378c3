"""The daemon, and the commands that start, list, save and stop sessions."""

import json
import re
import signal
from collections import Counter

import pytest
from host import ALL_EVENTS, read_events, summary, tags

SCHED, PV = 0x2, 0x20
SYNC, RENAME = "tracepoint:syscalls:sys_enter_sync", "tracepoint:syscalls:sys_enter_sethostname"
CALL_BOTH = "sync; hostname $(hostname)"
UNTIL_NO_SESSION = "while xentrail sessions --json | grep -q '\"id\"'; do usleep 100000; done"


def sessions(host):
    return json.loads(host.run("xentrail sessions --json").out)["sessions"]


def owners(host):
    return [int(pid) for pid in host.run("pidof xentrail-owner", check=False).out.split()]


@pytest.fixture
def daemon(host):
    """The job of `xentrail home`. Sessions are outside its process group, so it ends them."""
    job = host.start("cd /; xentrail home -v --ready-file /tmp/home.pid")
    job.owner = int(job.expect(r"(?s)owner is pid (\d+).*home is ready")[1])
    yield job
    if job.running:
        job.stop(signal.SIGTERM)


def test_sessions_outlive_their_commands_and_stop_one_by_one(host, daemon):
    host.assert_at_rest()
    first = host.run("mkdir here; cd here; xentrail start --name first -e sched 'a $b;\033[2J'")
    second = host.run("xentrail start -e pv -c 1 second")
    assert (first.out, tags(second.err)) == ("first\n", {"joined"})
    typed = host.begin("xentrace -D -e sched.min typed")

    listed = sessions(host)
    assert [(one["name"], one["events"], one["output"], one["state"]) for one in listed] == [
        ("first", "sched", "/tmp/here/a $b;\033[2J", "recording"),
        (None, "pv", "/tmp/second", "recording"), (None, "sched.min", "/tmp/typed", "recording")]
    assert [one["id"] for one in listed[1:]] == [int(second.out), typed.pid]
    table = host.run("xentrail sessions").out
    assert len(table.splitlines()) == 4 and r"a $b;\x1b[2J" in table and "\033" not in table

    missed = host.run("xentrail stop first nobody", check=False)
    assert (missed.status, tags(missed.err)) == (1, {"no-session"})
    typed.signal(signal.SIGSTOP)
    stopped = host.run(f"xentrail stop first {typed.pid}; mv here/a* first")
    assert set(stopped.out.splitlines()) == {
        "first has ended with status 0", f"{typed.pid} has ended with status 0"}
    assert "\033" not in stopped.err and "joined" not in tags(stopped.err)
    assert typed.wait().status == 0
    assert [one["id"] for one in sessions(host)] == [int(second.out)]
    assert host.mask == 0x20F000
    last = host.run("xentrail stop --all")

    one, two = host.capture("first"), host.capture("second")
    assert (one.classes, two.classes, two.cpus) == ({SCHED}, {PV}, {1})
    assert summary(re.search("first: wrote.*", stopped.err)[0]) == (len(one.records), 0)
    assert summary(last.err) == (len(two.records), 0)
    assert two.records[-1].tsc > one.records[-1].tsc
    host.assert_at_rest()
    assert owners(host) == [daemon.owner]


def test_what_keeps_a_session_from_starting_comes_back_as_from_record(host, daemon):
    host.run("xentrail start --name taken -e sched.min t")
    for words, status, tag in [("--name taken u", 1, "name-in-use"), ("t", 1, "output-in-use"),
                               ("-c 7 u", 1, "bad-cpus"), ("--keep-parts 2 u", 2, "usage")]:
        started, typed = (host.run(f"xentrail {command} {words}", check=False)
                          for command in ("start", "record"))
        assert (started.status, tags(started.err), started.out) == (status, {tag}, "")
        assert (started.status, started.err) == (typed.status, typed.err)
    second = host.run("xentrail home --background", check=False)
    assert (second.status, tags(second.err)) == (1, {"daemon-running"})
    assert f"pid {daemon.pid};" in second.err
    assert host.run("ls; stat -c %a /run/xentrail/sessions").out.split() == ["home.pid", "t", "700"]

    host.run("chmod 777 /run/xentrail /run/xentrail/home")
    answers = host.run("lab-order 65534 1; lab-order 0 2; lab-order 0 1").out.split()
    assert answers == ["peer-refused", "protocol", "ended"]


def test_a_stopped_daemon_ends_its_own_sessions_and_no_others(host, daemon):
    host.run("xentrail start -e sched stream; xentrail start -M 1M -e pv flight")
    typed = host.begin("xentrail record -e sched.min typed")
    assert host.run("cat home.pid").out == f"{daemon.pid}\n"
    log = daemon.stop(signal.SIGTERM).checked().err
    for name in ("stream", "flight"):
        said = re.search(rf"session \d+: wrote .* to {name};.*", log)[0]
        assert summary(said)[0] == len(host.capture(name).records) > 0
    assert [one["id"] for one in sessions(host)] == [typed.pid]

    late = host.run("xentrail start late", check=False)
    assert (late.status, tags(late.err)) == (1, {"no-daemon"})
    typed.stop().checked()
    assert host.capture("typed").losses == []
    host.assert_at_rest()
    assert host.run("ls").out.split() == ["flight", "stream", "typed"] and owners(host) == []


def test_a_killed_daemon_loses_nothing_and_leaves_tracing_off(host, daemon):
    host.run("xentrail start -e sched stream; xentrail start -M 1M -e pv flight")
    daemon.stop(signal.SIGKILL)
    host.run(UNTIL_NO_SESSION)
    host.assert_at_rest()
    for name, kind in (("stream", SCHED), ("flight", PV)):
        capture = host.capture(name)
        assert (capture.classes, capture.losses) == ({kind}, [])
    assert host.run("ls /dev/shm").out == ""

    again = host.run("""
        xentrail home --background --ready-file home.pid 2>&1 | cat
        xentrail start --name again again
        kill $(cat home.pid); while [ -e home.pid ]; do usleep 50000; done""")
    assert again.out.endswith("again\n") and host.capture("again").records
    host.assert_at_rest()


def test_the_daemon_replaces_a_killed_owner_and_cleans_up_after_it(host, daemon):
    host.run(f"kill -KILL {daemon.owner}")
    successor = int(daemon.expect(r"pid (\d+) has taken over \[took-over\]")[1])
    assert owners(host) == [successor]

    host.run("xentrail start --name doomed -e pv killed")
    session = sessions(host)[0]["id"]
    host.run(f"kill -STOP {session}; kill -KILL {successor} {session}")
    daemon.expect(rf"session {session} has died of signal 9")
    host.run(f'until [ "$(lab-tbuf mask)" = {ALL_EVENTS:#x} ]; do usleep 200000; done')
    host.assert_at_rest()
    assert sessions(host) == []
    assert tags(host.run("xentrail start --name doomed t").err) == set()


def test_a_kept_owner_forgets_what_an_earlier_capture_left_on(host, daemon):
    host.run("xentrace -D -x -e sched -T 0.1 one")
    assert host.writing == {0, 1}
    host.run("lab-tbuf reset; xentrace -D -e pv -T 0.1 two")
    host.assert_at_rest()


def test_stop_reports_a_session_that_fails_or_dies_as_it_ends(host):
    failing = host.begin("xentrail record --name failing -M 1M /dev/full")
    result = host.run("xentrail stop failing; status=$?; rm /dev/shm/*; exit $status", check=False)
    assert (result.status, result.out) == (1, "failing has ended with status 1\n")
    assert tags(result.err) == tags(failing.wait().err) - {"armed"} != set()

    host.start("mkfifo pipe; sleep 100 <pipe")
    host.run("until [ -p pipe ]; do usleep 50000; done")
    stuck = host.begin("xentrail record --name stuck pipe")
    host.run("until xentrail sessions | grep -q 'taking [0-9.]* [KM]iB'; do usleep 200000; done")
    stopping = host.start("xentrail stop stuck")
    stopping.expect(r"stuck: .*\[waiting\]")
    stuck.stop(signal.SIGKILL)
    result = stopping.wait()
    assert (result.status, tags(result.err)) == (1, {"waiting", "session-died"})
    host.assert_at_rest()


def test_a_snapshot_is_of_the_session_that_is_named(host, daemon):
    started = host.run("""xentrail start --name one -M 1M -e sched one
                          xentrail start -M 1M -e pv two; xentrail start --name plain plain""")
    assert "armed" in tags(started.err)
    assert host.run("xentrail snapshot --session one").out == "/tmp/one.snap1\n"
    host.run(f"xentrail snapshot --session {started.out.split()[1]} mine")
    assert (host.capture("one.snap1").classes, host.capture("mine").classes) == ({SCHED}, {PV})
    for words, tag in [("--session plain", "not-a-recorder"), ("--session none", "no-session"),
                       ("which", "several-recorders")]:
        result = host.run(f"xentrail snapshot {words}", check=False)
        assert (result.status, tags(result.err)) == (1, {tag})


def calls(folder):
    """How often web made each system call, by a recording in the shared folder."""
    return Counter(event["event"].rpartition("_")[2] for event in read_events(folder)
                   if event["node"] == "web" and "sys_enter" in event["event"])


@pytest.mark.boot("agents")
def test_two_whole_host_sessions_share_an_agent(host, daemon):
    host.run(f"xentrail start --name syncs -e sched.min --on web -p {SYNC} /share/syncs")
    host.run(f"xentrail start --name renames -e dom0op --on web -p {RENAME} /share/renames")
    assert [(one["nodes"], one["probes"], one["state"]) for one in sessions(host)] == [
        (["web"], [SYNC], "recording"), (["web"], [RENAME], "recording")]
    refused = host.run("xentrail start --on web -p kprobe:no_such_function none", check=False)
    assert refused.status == 1 and "web" in refused.err and "no_such_function" in refused.err

    host.guests["web"].run(CALL_BOTH)
    assert host.run("xentrail stop syncs").out == "syncs has ended with status 0\n"
    assert calls(host.share / "syncs") == {"sync": 1}
    host.guests["web"].run(CALL_BOTH)
    daemon.stop(signal.SIGKILL)
    host.run(UNTIL_NO_SESSION)
    assert calls(host.share / "renames") == {"sethostname": 2}
    assert json.loads((host.share / "renames/manifest.json").read_text())["is_complete"]
    host.assert_at_rest()


@pytest.mark.boot("agents")
def test_a_whole_host_snapshot_is_awaited_and_named(host, daemon):
    host.run(f"xentrail start --name all -M 1M -e sched.min --on web -p {SYNC} all/")
    host.guests["web"].run("sync")
    assert host.run("xentrail snapshot; cp -r all.snap1 /share").out == "/tmp/all.snap1\n"
    host.guests["web"].run("sync")
    # Two at once, of which one goes to another file system.
    host.run("xentrail snapshot /share/far & xentrail snapshot --session all near && wait $!")
    host.run("cp -r near /share")
    assert host.run("ls").out.split() == ["all", "all.snap1", "home.pid", "near"]
    for name, count in (("all.snap1", 1), ("far", 2), ("near", 2)):
        assert calls(host.share / name) == {"sync": count}
        assert (host.share / name / "xen.trace").stat().st_size
    taken = host.run("xentrail snapshot near", check=False)
    assert (taken.status, tags(taken.err)) == (1, {"output-exists"})

    session = sessions(host)[0]["id"]
    host.run(f"kill -STOP {session}")
    waiting = host.start("xentrail snapshot")
    host.run(f"until grep -q '^ShdPnd:.*200$' /proc/{session}/status; do usleep 50000; done")
    host.run(f"kill -KILL {session}")
    result = waiting.wait()
    assert result.status == 1 and "session-ended" in tags(result.err)
    host.run("xentrail pull all; cp -r all /share/killed")
    assert calls(host.share / "killed") == {"sync": 2}
    host.assert_at_rest()
