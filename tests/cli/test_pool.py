"""`record --host` under faults. tests/lab/test_pool.py has real hosts behind a real sshd."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from fake_guests import Guests
from programs import BUILD, SAMPLES, Run, need_xen, xentrail
from scripted_agent import FRESH, Agent, message

RECORD = "record --home home -r 0 --node-timeout 5s "
EVENTS = 200
STORE = "0123456789abcdef"


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.guests = []
        tools = folder / "bin"
        tools.mkdir()
        (tools / "xentrail").symlink_to(BUILD / "fake-xentrail")
        (tools / "ssh").write_text(
            f'#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name("faulty_ssh.py")} "$@"\n')
        (tools / "ssh").chmod(0o755)
        self.env = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "HOSTS": str(folder)}

    def add(self, name, guest, *faults, **script):
        self.guests.append(Guests())
        (self.folder / name).mkdir()
        (self.folder / name / "plan").write_text(
            json.dumps({"guests": str(self.guests[-1].folder), "faults": faults}))
        return self.guests[-1].add(guest, Agent(**script))

    def run(self, line):
        return Run("xentrail", *shlex.split(line), env=self.env, cwd=self.folder)

    def record(self, line="", hosts="a,b"):
        return self.run(f"{RECORD} --host {hosts} --on web,db -p kprobe:f -T 20ms {line} out")

    def begin(self, line):
        """Returns once it is recording."""
        need_xen()
        job = subprocess.Popen(
            [BUILD / "xentrail", *shlex.split(f"{RECORD} {line} out")], env=self.env,
            cwd=self.folder, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
            start_new_session=True)
        while "[hosts-started]" not in (line := job.stderr.readline()):
            assert line
        return job

    def stores(self):
        return sorted(path.parent.name for path in self.folder.glob("*/xentrail-*"))

    def states(self):
        logbook = json.loads((self.folder / "out/pool.json").read_text())
        return [host["state"] for host in logbook["hosts"]]

    def counts(self):
        nodes = xentrail("info", "--json", self.folder / "out").json["nodes"]
        return {node["name"]: node["events"] for node in nodes}


@pytest.fixture
def hosts(tmp_path):
    hosts = Hosts(tmp_path)
    yield hosts
    for guests in hosts.guests:
        guests.close()


def test_each_host_records_its_own_guests_and_keeps_nothing(hosts, tmp_path):
    hosts.add("a", "web", {"shell": "echo Welcome to a; echo xentrail; "})
    hosts.add("b", "db")
    run = hosts.record()
    assert (run.status, run.tags) == (0, ["hosts-started"]), run.err
    assert "2 of 2 hosts have started" in run.err and "out has the parts of 2 of 2" in run.err
    assert hosts.counts() == {"web": EVENTS, "db": EVENTS} and hosts.stores() == []
    assert "host-clocks" in xentrail("info", tmp_path / "out").tags
    assert all(path.stat().st_mode & 0o077 == 0 for path in (tmp_path / "out").rglob("*"))


def test_arguments_and_probe_files_arrive_as_data(hosts, tmp_path):
    hosts.add("a", "web")
    probe = 'kprobe:f(s=arg0:string) /s == "$(touch gotcha); `touch gotcha` \' é"/'
    (tmp_path / "probes").write_text("kprobe:g\n")
    run = hosts.run(f"{RECORD} --host a --on web -p {shlex.quote(probe)} --probe-file probes "
                    "-T 20ms out")
    assert run.status == 0, run.err
    manifest = json.loads((tmp_path / "out/a/recording/manifest.json").read_text())
    assert manifest["probes"] == [probe, "kprobe:g"] and not list(tmp_path.rglob("gotcha"))
    assert (tmp_path / "a/commands").read_text() == "xentrail envoy\n"


@pytest.mark.parametrize("fault, tag", [
    (None, "no-host"), ({"shell": "PATH=/none; "}, "no-host"),
    ({"shell": "exec yes; "}, "protocol"), ({"after": 0, "hangs": True}, "host-silent"),
    ({"replace": {"protocol 1": "protocol 9"}}, "protocol-version"),
    ({"replace": {"kind=pong": "kind=data"}}, "protocol"),
    ({"shell": "export TMPDIR=/none; "}, "cannot-open"),
    ({"shell": "export XENTRAIL_FAKE_GUESTS=/none; "}, "host-failed")])
def test_a_host_that_fails_costs_only_its_own_part(hosts, tmp_path, fault, tag):
    hosts.add("a", "web")
    if fault:
        hosts.add("b", "db", fault)
    run = hosts.record("--host-timeout 3s")
    assert run.status == 1 and tag in run.tags and "1 of 2 hosts have started" in run.err
    assert hosts.counts() == {"web": EVENTS} and hosts.stores() == []
    assert "host-missing" in xentrail("info", tmp_path / "out").tags


def test_if_all_fail_no_folder_is_left(hosts, tmp_path):
    run = hosts.record()
    assert run.status == 1 and "a: ssh: Could not resolve hostname a" in run.err
    assert not (tmp_path / "out").exists()


def test_without_ssh_no_host_is_reached(tmp_path):
    run = xentrail("record", "--host", "a", tmp_path / "out", env={"PATH": str(tmp_path)})
    assert run.status == 1 and "no-host" in run.tags and "cannot start ssh" in run.err


def test_a_node_that_no_host_has_is_named(hosts):
    hosts.add("a", "web")
    hosts.add("b", "db")
    run = hosts.record("--on wbe")
    assert run.status == 1 and 'no host has a node "wbe"' in run.err
    assert hosts.counts() == {"web": EVENTS, "db": EVENTS}


def test_a_line_that_breaks_ends_the_capture_and_what_it_had_is_fetched(hosts, tmp_path):
    hosts.add("a", "web", {"at": "kind=started"})
    run = hosts.run(f"{RECORD} --host a --on web -p kprobe:f out")
    assert run.status == 1 and "the connection broke, which ends its capture" in run.err
    assert hosts.counts() == {"web": EVENTS} and hosts.stores() == []
    assert "host-cut" in xentrail("info", tmp_path / "out").tags


def test_a_copy_goes_on_from_where_it_broke(hosts, tmp_path):
    data = os.urandom(3_000_000)
    store = tmp_path / f"a/xentrail-{STORE}"
    hosts.add("a", "web", *[{"after": 700_000}] * 6, *[{"after": 0}] * 4)
    (store / "data/deep").mkdir(parents=True)
    store.chmod(0o700)
    (store / "data/deep/big").write_bytes(data)
    (store / "status").write_text("0\n")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/pool.json").write_text(json.dumps({
        "format": "xentrail-pool", "version": 1, "id": STORE, "output": "xen.trace",
        "hosts": [{"name": "a", "store": STORE, "state": "pending"}]}))
    run = hosts.run("pull -r 0 out")
    assert (run.status, run.tags) == (0, 5 * ["host-lost"])
    assert (tmp_path / "out/a/deep/big").read_bytes() == data and hosts.stores() == []


def test_a_part_that_could_not_be_copied_waits_for_pull(hosts, tmp_path):
    hosts.add("a", "web")
    hosts.add("b", "db", {"at": "kind=listed"}, *[{"after": 0}] * 3)
    run = hosts.record()
    assert run.status == 1 and "its part stays there for `xentrail pull out`" in run.err
    assert (hosts.states(), hosts.stores()) == (["copied", "pending"], ["b"])
    assert hosts.counts() == {"web": EVENTS}
    assert hosts.run("pull -r 1000000G out").tags == ["disk-full"]
    assert hosts.run("pull -r 0 out").status == 0
    assert hosts.counts() == {"web": EVENTS, "db": EVENTS} and hosts.stores() == []
    assert "host-clocks" in xentrail("info", tmp_path / "out").tags


def test_a_host_cannot_write_outside_its_folder(hosts, tmp_path):
    hosts.add("a", "web", {"replace": {"path=recording/": "path=../../../a"}})
    run = hosts.record("--best-effort", "a")
    assert run.status == 1 and "offers a file that cannot be" in run.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["pool.json"]


def test_ctrl_c_stops_all_in_good_order_and_a_signal_saves_snapshots(hosts, tmp_path):
    hosts.add("a", "web")
    hosts.add("b", "db")
    with hosts.begin("--host a,b --on all -p kprobe:f -M 1M --ready-file ready") as job:
        job.send_signal(signal.SIGUSR1)
        deadline = time.monotonic() + 30
        while len(list(tmp_path.glob("?/xentrail-*/data/*snap1"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert int((tmp_path / "ready").read_text()) == job.pid
        assert hosts.run("pull out").tags == ["busy"]
        job.send_signal(signal.SIGINT)
        assert job.wait(30) == 0, job.stderr.read()
    assert len(list(tmp_path.glob("out/?/*snap1"))) == 2 and not (tmp_path / "ready").exists()
    assert hosts.counts() == {"web": EVENTS, "db": EVENTS}


def test_if_we_are_killed_the_hosts_stop_and_keep_their_parts(hosts):
    hosts.add("a", "web")
    with hosts.begin("--host a --on web -p kprobe:f") as job:
        job.kill()
    assert hosts.states() == ["pending"]
    assert hosts.run("pull -r 0 out").status == 0
    assert hosts.counts() == {"web": EVENTS} and hosts.stores() == []


def test_live_lines_say_their_host(hosts):
    def follow(agent, usual):
        return [usual + b"".join(message(FRESH, packet) for packet in agent.packets)]

    hosts.add("a", "web", START=follow)
    hosts.add("b", "db", START=follow)
    lines = hosts.record("--live").out.splitlines()
    assert {line.split()[0] for line in lines if "kprobe." in line} == {"a", "b"}


@pytest.mark.parametrize("line", [
    "--host a", "--host a -", "--host a,a out", "--host a,,b out", "--host=-oX out",
    "--host 'a;b' out", "--host ../a out", "--host-timeout 1 out", "--host a -p nonsense out"])
def test_wrong_usage_reaches_no_host(hosts, tmp_path, line):
    hosts.add("a", "web")
    assert hosts.run(f"record {line}").status == 2
    assert not (tmp_path / "a/commands").exists() and not (tmp_path / "out").exists()


def test_a_folder_that_holds_anything_is_refused(hosts, tmp_path):
    (tmp_path / "out/x").mkdir(parents=True)
    assert hosts.record().tags == ["exists"]


def test_the_envoy_obeys_the_orders_of_version_1(tmp_path):
    store = tmp_path / f"xentrail-{STORE}"
    (store / "data").mkdir(parents=True)
    store.chmod(0o700)
    (store / "data/xen.trace").write_text("data")
    run = xentrail("envoy", input=(SAMPLES / "envoy-v1.orders").read_bytes(),
                   env=os.environ | {"TMPDIR": str(tmp_path)})
    assert run.raw_out.startswith(b"xentrail envoy, protocol 1\n") and b"kind=pong" in run.raw_out
    assert b"path=xen.trace\0bytes#4\0kind=file\0" in run.raw_out
