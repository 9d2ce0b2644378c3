"""A real guest's switches, laid over Xen's, name the thread that ran and waited."""

import subprocess

import pytest
from host import read_events, read_json

pytestmark = pytest.mark.boot("agents")


@pytest.fixture
def spinner(host):
    """The pid of a thread in web, which shares CPU 1 with one in db."""
    host.run("xl vcpu-pin db all 1")
    for name in "web", "db":
        host.guests[name].load("spin")
    yield int(host.guests["web"].run("cat loads").out)
    for name in "web", "db":
        host.guests[name].load()
    host.run("xl vcpu-pin db all all")


def test_the_thread_that_held_a_cpu_and_waited_for_it_is_named(host, spinner):
    host.run("xentrail record --on web --threads -e sched.min -T 2 out && cp -r out /share/threads")
    out = host.share / "threads"
    report, why = read_json(out, "report", "threads"), read_json(out, "why", "web")
    rows = [row for row in report["cpus"] if row["name"] == "web"]
    own = [row for row in rows if row["tid"] is not None]
    assert (own[0]["cpu"], own[0]["tid"], own[0]["comm"]) == (1, spinner, "lab-load")
    assert own[0]["running_ns"] > 0.5 * sum(row["running_ns"] for row in own)
    assert sum(row["running_cycles"] for row in rows) == why["running_cycles"]
    assert {row["tid"] for row in report["cpus"] if row["name"] == "db"} == {None}
    assert next(row["tid"] for row in why["kept_waiting"] if row["tid"]) == spinner
    assert sum(row["waited_cycles"] for row in why["kept_waiting"]) == why["runnable_cycles"]

    switches = read_events(out, "--filter", 'node == "web" && event != "lost"')
    assert {event["cpu"] for event in switches} - {None} == {1}
    theirs = subprocess.run(["babeltrace2", out / "nodes/web"], capture_output=True, check=True)
    assert len(theirs.stdout.splitlines()) == len(switches)


def test_a_thread_is_named_as_a_waker_only_if_no_interrupt_did_it(host):
    web = host.guests["web"]
    loop = web.run("(while /bin/sleep 0.1; do :; done) >/dev/null 2>&1 & echo $!").out.strip()
    try:
        host.run("xentrail record --on web --threads -e sched.min -T 2 sleeps && "
                 "cp -r sleeps /share/")
    finally:
        web.run(f"kill {loop}")
    rows = read_json(host.share / "sleeps", "report", "threads")["sleeps"]
    # The timer ends each `sleep`, whoever it interrupts, and then its exit wakes the shell.
    assert {row["woken_by"] for row in rows if row["comm"] == "sleep" and row["woken_by"]
            and row["state"] == "interruptible"} == {"interrupt"}
    assert {row["waker_comm"] for row in rows if row["tid"] == int(loop) and row["woken_by"]
            and row["state"] == "interruptible"} == {"sleep"}
