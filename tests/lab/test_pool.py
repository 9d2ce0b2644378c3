"""`record --host` on two machines with real Xen and sshd, and its result in a real ClickHouse."""

import collections
import json
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest
from agents import start_agent, stop_agent
from host import read_events, read_json
from tiers import ask, serve
from xenlab import Machine, Sshd
from xenlab.clickhouse import ClickHouse
from xenlab.paths import BUILD, PROJECT

pytestmark = pytest.mark.boot("ssh")
PORT, REQUESTS = 7100, 5
STATES = ("running", "runnable", "blocked", "offline")
UNREACHABLE = "Host nowhere\nProxyCommand false\n"


def make_ssh(folder, *settings):
    """An environment whose ssh is the system's, and knows only these hosts."""
    (folder / "config").write_text("".join(settings) + UNREACHABLE)
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    (folder / "ssh").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def start(env, line, folder):
    return subprocess.Popen([BUILD / "xentrail", *shlex.split(line), folder], env=env, text=True,
                            stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
                            start_new_session=True)


def await_start(job):
    said = ""
    while "[hosts-started]" not in said:
        said += (line := job.stderr.readline())
        assert line, said
    return said


def export(*words):
    return subprocess.run([BUILD / "xentrail", "export", "--clickhouse", *words],
                          stdout=subprocess.PIPE, check=True).stdout


def check_in_clickhouse(path, folder):
    folder.mkdir()
    with ClickHouse(folder) as server:
        server.client("-n", given=export("--table", "schema"))
        for each in path, path / "beta/recording", path:
            for table in "events", "runstates":
                server.load(table, export("--table", table, each))
        sums = server.ask("SELECT host, domain, vcpu, state, sum(duration_ns) AS ns "
                          "FROM xentrail.runstates WHERE state != 'unknown' "
                          "GROUP BY host, domain, vcpu, state")
        counts = server.ask("SELECT host, event, count() AS n FROM xentrail.events "
                            "GROUP BY host, event")
        starved = server.ask((PROJECT / "docs/clickhouse/starved.sql").read_text())
    report = read_json(path, "report", "runstate")
    reported = {(row["host"], row["domain"], row["vcpu"], state): row[f"{state}_ns"]
                for row in report["vcpus"] for state in STATES if row[f"{state}_cycles"]}
    # The report counts in one host's cycles, and the tables in each host's own.
    assert {(row["host"], row["domain"], row["vcpu"], row["state"]): row["ns"]
            for row in sums} == pytest.approx(reported, rel=1e-4, abs=5)
    assert {(row["host"], row["event"]): row["n"] for row in counts} == collections.Counter(
        (event["host"], event["event"]) for event in read_events(path))
    assert sorted(row["waited_ns"] for row in starved) == pytest.approx(
        sorted(row["runnable_ns"] for row in report["domains"]), rel=1e-4)


@pytest.fixture
def beta(host, tmp_path):
    """A second machine, whose wall clock is years off. Its `env` reaches both."""
    with Machine("beta", cpus=1, memory_mb=1280, xen_options="dom0_mem=1G,max:1G", has_ssh=True,
                 wired_to=host) as beta:
        beta.env = make_ssh(tmp_path, host.sshd.config.read_text(),
                            Sshd(beta, "beta").config.read_text())
        beta.run("date -s '2020-02-02 02:02:02'")
        yield beta


def test_messages_link_across_hosts_and_none_arrives_before_it_was_sent(host, beta):
    path = host.logs / "talk"
    for number, machine in enumerate((host, beta), 1):
        machine.run(f"ip link set eth1 up; ip address add 192.0.2.{number}/24 dev eth1")
        start_agent(machine)
    try:
        with start(beta.env, "record --host alpha,beta --host-timeout 90 --node-timeout 120 "
                   "-e sched.min --on dom0 --sockets --process lab-tier", path) as job:
            await_start(job)
            serve(beta, PORT)
            ask(host, "192.0.2.2", PORT, f"-n {REQUESTS}")
            job.send_signal(signal.SIGINT)
            said = job.stderr.read()
            assert job.wait() == 0, said
    finally:
        stop_agent(host)
        host.run("ip link set eth1 down")

    flows = read_json(path, "flows", "--top", "100")
    links = flows["slowest"]
    assert len(links) == flows["messages"] >= 2 * REQUESTS
    assert flows["unlinked_sends"]["count"] == flows["unlinked_receives"]["count"] == 0
    assert {(link["send"]["host"], link["receive"]["host"]) for link in links} == {
        ("alpha", "beta"), ("beta", "alpha")}
    assert all(-link["latency_ns"] <= link["clock_bound_ns"] < 100e6 for link in links)
    assert "network" in [part["part"] for part in read_json(path, "explain")["parts"]]


def test_two_hosts_are_one_trace_and_a_third_costs_nothing(host, beta, tmp_path):
    path = host.logs / "pool"
    with start(beta.env, "record --host alpha,beta,nowhere --host-timeout 90 -e sched --on web "
               "-p kprobe:ksys_sync", path) as job:
        assert "2 of 3 hosts have started" in await_start(job)
        host.guests["web"].run("sync; sync")
        os.killpg(job.pid, signal.SIGINT)
        assert "has the parts of 2 of 3 hosts" in job.stderr.read() and job.wait() == 1
    for machine in host, beta:
        assert machine.run("ls /var/tmp").out == ""
    host.assert_at_rest()

    info = read_json(path, "info")
    assert info["duration_ns"] < 60e9 and not info["left_out"]
    assert all(0 < capture["pool_bound_ns"] < 100e6 for capture in info["captures"])
    assert [(event["host"], event["event"]) for event in read_events(
        path, "--filter", 'node == "web"')] == 2 * [("alpha", "kprobe.ksys_sync")]
    check_in_clickhouse(path, tmp_path / "server")


def test_the_bound_holds_for_one_host_under_two_names(host, tmp_path):
    """Both captures have the same records, so their true distance is 0."""
    settings = host.sshd.config.read_text()
    env = make_ssh(tmp_path, settings.replace("Host alpha\n", "Host alpha twin\n"))
    with start(env, "record --host alpha,twin --host-timeout 90 -e sched.min -z -T 2",
               tmp_path / "out") as job:
        said = job.stderr.read()
        assert job.wait() == 0, said
    times = collections.defaultdict(dict)
    for event in read_events(tmp_path / "out"):
        times[event["tsc"]][event["host"]] = event["time_ns"]
    errors = [abs(both["alpha"] - both["twin"]) for both in times.values() if len(both) == 2]
    bounds = [each["pool_bound_ns"] for each in read_json(tmp_path / "out", "info")["captures"]]
    assert len(errors) > 10 and max(errors) <= sum(bounds) < 100e6
    assert len(re.findall(r"^xentrail: (alpha|twin): .* records", said, re.MULTILINE)) == 2


@pytest.mark.parametrize("persists", ["no", "60"])
def test_ctrl_c_stops_it_in_good_order_through_a_control_master(host, tmp_path, persists):
    """With ControlPersist, our ssh is a client of the master, and handles signals by itself."""
    env = make_ssh(tmp_path, host.sshd.config.read_text(),
                   f"ControlMaster auto\nControlPath {tmp_path}/m\nControlPersist {persists}\n")
    try:
        with start(env, "record --host alpha --host-timeout 90 -e sched", tmp_path / "out") as job:
            await_start(job)
            assert (tmp_path / "m").is_socket()
            os.killpg(job.pid, signal.SIGINT)
            said = job.stderr.read()
            assert job.wait() == 0 and "host-lost" not in said, said
    finally:
        subprocess.run(["ssh", "-O", "exit", "alpha"], env=env, capture_output=True, check=False)
    assert read_json(tmp_path / "out", "info")["ending"] == "complete"
    host.assert_at_rest()


def test_when_the_caller_dies_tracing_ends_and_pull_fetches_the_part(host, tmp_path):
    env = make_ssh(tmp_path, host.sshd.config.read_text())
    with start(env, "record --host alpha --host-timeout 90 -e sched", tmp_path / "out") as job:
        await_start(job)
        host.guests["web"].run("true")
        job.kill()
    with start(env, "pull --node-timeout 90", tmp_path / "out") as job:
        assert job.wait() == 0, job.stderr.read()
    assert read_json(tmp_path / "out", "info")["records"] > 0
    assert json.loads(host.run("xentrail sessions --json").out)["sessions"] == []
    assert host.run("ls /var/tmp").out == ""
    host.assert_at_rest()
