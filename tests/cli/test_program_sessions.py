"""Programs in a node: the real home and agent over sockets, with synthetic kernel events."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from fake_guests import Guests
from programs import BUILD, Run, need_xen
from traced import DRILL, PROGRAMS, Recording


class Node:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.guests = Guests()
        self.sockets = self.guests.folder.with_name(f"{self.guests.folder.name}-sockets")
        self.settings = f"spool = {folder}/spool\nprogram-sockets = {self.sockets}\n"
        self.env = self.guests.env | {"XENTRAIL_SOCKETS": str(self.sockets)}
        self.agents = []
        self.guests.add("web", self._serve)

    def _serve(self, connection):
        config = self.folder / f"conf{connection.fileno()}"
        config.write_text(self.settings)
        with connection:
            self.agents.append(subprocess.Popen(
                [BUILD / "fake-agent", "--config", config, "--serve", str(connection.fileno())],
                pass_fds=[connection.fileno()]))

    def start(self, *command, **pipes):
        self.processes.append(subprocess.Popen(command, env=self.env, cwd=self.folder, text=True,
                                               stdout=subprocess.PIPE, **pipes))
        return self.processes[-1]

    def echo(self):
        """Returns a function that has the program trace a text, and says if that is enabled."""
        program = self.start(DRILL, "echo", stdin=subprocess.PIPE)

        def say(text):
            print(text, file=program.stdin, flush=True)
            return program.stdout.readline() == "1\n"

        say.program = program
        say("")
        return say

    def home(self, line):
        return Run("fake-xentrail", *shlex.split(line), env=self.env, cwd=self.folder)

    def begin(self, options, out="out"):
        need_xen()
        home = self.start(BUILD / "fake-xentrail", *shlex.split(
            f"record -v --home home --on web -r 0 {options} {out}"), stderr=subprocess.PIPE)
        home.said = ""
        while "step 6" not in home.said:
            line = home.stderr.readline()
            assert line, home.said
            home.said += line
        return home

    def end(self, home, out="out"):
        home.send_signal(signal.SIGINT)
        home.printed, rest = home.communicate(timeout=60)
        assert home.returncode == 0, rest
        return Recording(self.folder / out)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for agent in self.agents:
            assert agent.wait(timeout=60) in (0, -signal.SIGKILL)
        self.guests.close()
        subprocess.run(["rm", "-rf", self.sockets], check=True)


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    yield node
    node.close()


def texts(recording):
    return [fields["text"] for name, fields in recording.contents() if name == "drill.say"]


def until_disabled(say):
    assert any(not say("") for _ in range(100_000))


def test_sessions_turn_a_running_program_on_and_off(node):
    say = node.echo()
    assert not say("before")
    first = node.begin("-p 'event:drill.s*'", "first")
    assert say("one")
    second = node.begin("""-p 'event:drill.* /text ~ "t*"/'""", "second")
    assert say("two")
    assert texts(node.end(first, "first")) == ["one", "two"]
    assert say("three") and say("four")
    assert texts(node.end(second, "second")) == ["two", "three"]
    until_disabled(say)
    assert os.listdir(node.sockets) == []


def test_a_running_programs_events_are_listed_and_filters_checked_against_them(node):
    node.echo()
    assert node.home("probes web event:drill.n*").out.split() == [
        "event:drill.number", "writer:u32", "n:u64"]
    assert "event:drill.say" in node.home("probes web *.say").out
    run = node.home("record --home home --on web -p 'event:drill.* /txet == 1/' -T 1 out")
    assert (run.status, run.tags) == (1, ["bad-filter"]) and '"text"' in run.err


def test_a_program_that_comes_later_is_live_in_snapshots_and_among_the_kernels_events(node):
    home = node.begin("-p event:shop.* -p kprobe:steady -M 1M --live --json")
    assert node.start(PROGRAMS / "shop").wait() == 0
    while '"shop.lists"' not in (line := home.stdout.readline()):
        assert line
    assert json.loads(line)["fields"]["names"] == ["a", "bc"]
    home.send_signal(signal.SIGUSR1)
    while "saved the whole host" not in (line := home.stderr.readline()):
        assert line
    for recording in node.end(home), Recording(node.folder / "out.snap1"):
        events = recording.events()
        names = [event["event"] for event in events]
        assert sum(name.startswith("shop.") for name in names) == 13
        assert names[0] == names[-1] == "kprobe.steady"
        assert len(recording.babeltrace()) == len(events)
        # No event was moved to keep the order, so those of the kernel are still 1 ms apart.
        times = [event["time_ns"] for event in events if event["event"] == "kprobe.steady"]
        assert max(later - earlier for earlier, later in zip(times, times[1:])) < 1.1e6


def test_the_classes_that_came_after_home_was_killed_are_pulled(node):
    home = node.begin("-p event:*")
    home.send_signal(signal.SIGSTOP)
    assert node.start(PROGRAMS / "shop").wait() == 0
    home.kill()
    # Its channel may close before its lock on the recording goes.
    home.wait()
    assert node.agents[0].wait(timeout=60) == 0
    pulled = node.home("pull -r 0 out")
    assert pulled.status == 0, pulled.err
    recording = Recording(node.folder / "out")
    assert len(recording.events()) == len(recording.babeltrace()) == 13


def test_a_program_outlives_a_killed_agent_and_joins_the_next(node):
    say = node.echo()
    home = node.begin("-p event:*", "first")
    assert say("one")
    home.kill()
    node.agents[0].kill()
    until_disabled(say)
    home = node.begin("-p event:*")
    assert say("two")
    assert texts(node.end(home)) == ["two"]


def test_a_stopped_program_is_named_and_joins_when_it_goes_on(node):
    say = node.echo()
    say.program.send_signal(signal.SIGSTOP)
    home = node.begin("-p event:drill.say")
    assert f"process {say.program.pid} " in home.said and "[program-silent]" in home.said
    say.program.send_signal(signal.SIGCONT)
    assert any(say("awake") for _ in range(100_000))
    assert "awake" in texts(node.end(home))


def test_a_program_does_not_wait_long_for_a_stopped_agent_and_that_is_noted(node):
    home = node.begin("-p event:drill.say")
    node.agents[0].send_signal(signal.SIGSTOP)
    say = node.echo()
    assert not say("unheard")
    node.agents[0].send_signal(signal.SIGCONT)
    while "[program-late]" not in (line := home.stderr.readline()):
        assert line
    assert say("heard") and texts(node.end(home)) == ["heard"]


def test_an_owner_can_forbid_them(node):
    node.settings += "allow = kprobe\n"
    refused = node.home("record --home home --on web -p event:* -T 1 out")
    assert refused.tags == ["probe-not-allowed"]
    home = node.begin("-p kprobe:steady")
    assert Run("xentrail-agent", "mark", "x", env=node.env).tags == ["no-session"]
    node.end(home)


def resident_mib(program):
    status = Path(f"/proc/{program.pid}/status").read_text()
    return round(int(re.search(r"RssShmem:\s+(\d+)", status)[1]) / 1024)


def test_a_sessions_processes_together_prefault_no_more_than_is_allowed(node):
    cpus = os.sysconf("SC_NPROCESSORS_CONF")
    node.settings += f"program-buffer-size = 2M\nprogram-prefault = {3 * cpus}M\n"
    home = node.begin("-p event:drill.say")
    programs = [node.echo().program for _ in range(3)]
    assert [resident_mib(program) for program in programs] == [2 * cpus, cpus, 0]
    node.end(home)
