"""Tracepoints of programs in real guests, on the host's timeline."""

import pytest
from host import read_events
from recordings import LEFTOVERS, SYNCS, Recording, begin

pytestmark = pytest.mark.boot("agents")

ALICE, BOB = "lab-drill as 1000", "lab-drill as 1001"


def start_echo(guest, user=""):
    """It traces each line that is written to the pipe `words`."""
    guest.run("rm -f words; mkfifo -m 666 words")
    job = guest.start(f"echo $$ >echo.pid; exec {user} lab-drill echo 0<>words")
    guest.run("echo ready >words")
    job.expect("0\n")
    return job


def test_a_running_program_a_new_one_and_a_mark_lie_among_the_kernels_and_xens_events(host):
    web = host.guests["web"]
    echo = start_echo(web)
    assert "event:drill.say" in host.run("xentrail probes web 'event:*'").out
    job = begin(host, f"--on web,db -p 'web:event:drill.say' -p 'event:shop.*' {SYNCS}")
    web.run("echo hello >words")
    echo.expect("0\n1\n")
    web.run("sync; xentrail-agent mark between; static-xentrail-agent mark static")
    host.guests["db"].run("lab-shop; sync")
    job.stop().checked()
    web.run("kill $(cat echo.pid)")

    recording = Recording(host)
    events = read_events(recording.path)
    ours = [event for event in events if event["node"] and event["event"] != "lost"]
    assert [(event["node"], event["event"]) for event in ours[:5] + ours[-2:]] == [
        ("web", "drill.say"), ("web", "kprobe.ksys_sync"), ("web", "mark"), ("web", "mark"),
        ("db", "shop.open"), ("db", "shop.lists"), ("db", "kprobe.ksys_sync")]
    assert len(ours) == 18 and not events[0]["node"] and not events[-1]["node"]
    # The physical CPU comes from Xen's records, so it is known only if the clock is right.
    assert [event["cpu"] for event in ours[:4]] == [1] * 4
    assert recording.check_clock("db")["share"] == 1
    assert web.run("ls /run/xentrail-agent").out == ""


def test_one_user_can_neither_read_nor_pose_as_another(host):
    db = host.guests["db"]
    echo = start_echo(db, ALICE)
    job = begin(host, "--on db -p 'event:drill.say'")
    db.run("echo secret >words")
    echo.expect("0\n1\n")

    rings = db.run("ls -l /proc/[0-9]*/map_files/* 2>/dev/null | grep xentrail-ring "
                   "| grep -o '/proc/[^ ]*'").out.split()
    assert len(rings) == 2 and all("secret" in db.run(f"strings {ring}").out for ring in rings)
    for ring in rings:
        assert db.run(f"{BOB} strings {ring}", check=False).status != 0

    # Bob's own session gets his own program, but not Alice's, even if she is sent to it.
    script = ("chmod 755 $XENTRAIL_SOCKETS; echo $XENTRAIL_SOCKETS >where; "
              "echo own | lab-drill echo; until [ -e done ]; do sleep 0.3; done")
    db.run(f"mkdir -m 777 bob; cd bob; {BOB} xentrail-agent run -o out sh -c '{script}' 2>log & "
           "until [ -s where ]; do sleep 0.3; done; "
           f"echo hers | XENTRAIL_SOCKETS=$(cat where) {ALICE} lab-drill echo; touch done; wait")
    assert "2 events" in db.run("cat bob/log; rm -r bob").out
    assert "no-session" in db.run(f"{BOB} xentrail-agent mark unasked").err
    job.stop().checked()
    db.run("kill $(cat echo.pid)")
    assert sorted(event["fields"]["text"] for event in read_events(Recording(host).path)
                  if event["node"]) == ["hers", "own", "secret"]


def test_run_takes_the_kernels_probes_too_and_removes_them(host):
    host.run(f"xentrail-agent run -o out -p 'event:*' {SYNCS} -p tracepoint:sched:sched_switch "
             "sh -c 'lab-shop; sync'")
    recording = Recording(host)
    names = [event["event"] for event in read_events(recording.path)
             if event["event"].startswith(("shop", "kprobe"))]
    assert len(names) == 14 and names[-1] == "kprobe.ksys_sync"
    assert host.run(LEFTOVERS).out == ""
