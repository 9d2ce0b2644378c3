"""Traced programs that do what is hard on a tracer, under `xentrail-agent run`."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from programs import PROJECT, Run, xentrail
from traced import AGENT, DRILL, PROGRAMS, Recording, Traced

SMALL = ("--buffer-size", "128K")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def texts(recording):
    return [fields["text"] for _, fields in recording.contents() if "text" in fields]


@pytest.mark.parametrize("options", [(), SMALL, (*SMALL, "--overwrite"), ("--max-data", "1M"),
                                     ("--overwrite", "--max-data", "1M")], ids=" ".join)
def test_each_event_is_there_once_and_in_order_or_is_counted(out, options):
    traced = Traced(out, *options, DRILL, "count", 3, 4, 50_000)
    node = traced.node
    assert traced.tally() == node["events"] > 0
    assert node["events"] + node["discarded"] + node["overwritten"] == 600_000
    assert "--max-data" not in options or node["events"] < 2**20 / 30


@pytest.mark.parametrize("options, last", [((), False), (("--overwrite",), True)])
def test_with_the_agent_stopped_it_keeps_the_first_or_the_last(out, options, last):
    lines = "".join(f"{n}\n" for n in range(20000))
    agent = subprocess.Popen([AGENT, "run", "-o", out, *SMALL, *options, "-p", "event:drill.say",
                              "taskset", "-c", str(min(os.sched_getaffinity(0))), DRILL, "echo"],
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    agent.stdin.write("begun\n")
    agent.stdin.flush()
    assert agent.stdout.readline() == "1\n"
    agent.send_signal(signal.SIGSTOP)
    agent.stdin.write(lines[:50000])
    agent.stdin.flush()
    count = lines[:50000].count("\n")
    assert agent.stdout.read(2 * count) == "1\n" * count
    agent.send_signal(signal.SIGCONT)
    agent.communicate(timeout=60)
    kept = texts(Recording(out))
    assert (str(count - 1) in kept, "200" in kept) == (last, not last)


@pytest.mark.parametrize("options", [SMALL, (*SMALL, "--overwrite")], ids=" ".join)
def test_a_storm_of_nested_signals_loses_nothing_uncounted(out, options):
    traced = Traced(out, *options, DRILL, "storm", 500_000)
    written, deepest = map(int, traced.out.split())
    node = traced.node
    assert deepest >= 3 and traced.tally() + node["discarded"] + node["overwritten"] == written


def test_writing_makes_no_system_call(out):
    traced = Traced(out, *SMALL, "--overwrite", DRILL, "sealed", 100_000)
    assert traced.node["events"] + traced.node["discarded"] == 100_001


def test_writing_takes_no_page_faults_but_in_the_child_of_a_fork(out):
    parent, child = map(int, Traced(out, DRILL, "faults", 30_000).out.split())
    # ASan's shadow of the ring takes one for every eight pages.
    assert parent < 20 + child // 8 < child


def test_the_last_events_of_a_crash_survive_and_the_torn_one_is_counted(out):
    traced = Traced(out, DRILL, "crash", 1000, status=128 + signal.SIGSEGV)
    assert (traced.tally(), traced.node["discarded"]) == (1000, 1)


def test_a_writer_that_never_finishes_blocks_nobody(out):
    traced = Traced(out, *SMALL, "--overwrite", DRILL, "survive", 20_000)
    assert traced.tally() + traced.node["discarded"] == 20_001
    assert traced.tally() > 3 * 4096 and traced.contents()[-1][1]["n"] == 19_999


def test_the_longest_event_is_whole_and_a_longer_one_is_counted(out):
    traced = Traced(out, DRILL, "bulk", 65509, 65510, 0, 1_000_000)
    assert [len(fields["bytes"]) for _, fields in traced.contents()] == [65509, 0]
    assert traced.node["discarded"] == 2 and len(traced.babeltrace()) == 2


def test_after_closing_all_files_a_fork_and_an_exec_each_have_a_ring_of_their_own(out):
    traced = Traced(out, DRILL, "family")
    said = [text.split() for text in texts(traced)]
    assert [who for who, _ in said] == ["parent", "child", "executed", "parent"]
    assert len({ring for _, ring in said}) == 3 and said[0] == said[3]
    parent, child, executed, _ = (event["fields"] for event in traced.events())
    assert parent["tid"] == parent["pid"] != child["pid"] == child["tid"] == executed["pid"]


@pytest.mark.parametrize("library, threads", [("shared", "2\n"), ("static", "1\n")])
def test_a_plugin_can_be_loaded_and_unloaded(out, library, threads):
    traced = Traced(out, PROGRAMS / "host", PROGRAMS / f"plugin-{library}.so", 20)
    assert traced.contents() == [("plugin.call", {"n": n}) for n in range(20)]
    assert traced.out == threads


def test_the_library_can_be_kept_from_starting(out):
    traced = Traced(out, "env", "XENTRAIL_DISABLE=1", PROGRAMS / "host",
                    PROGRAMS / "plugin-shared.so", 1)
    assert (traced.out, traced.tags) == ("1\n", ["probe-no-event", "recorded"])


def test_sessions_have_their_own_events_and_filters(tmp_path):
    outer = Traced(tmp_path / "outer", "-p", "event:drill.say", "-p", "event:*.number /n == 1/",
                   "-p", "event:drill.n* /n == 3/",
                   AGENT, "run", "-o", tmp_path / "inner", "-p", 'event:drill.* /text ~ "b*"/',
                   DRILL, "echo", input="a\nbb\nccc\n")
    assert [[*fields.values()][-1] for _, fields in outer.contents()] == ["a", 1, "bb", "ccc", 3]
    assert Recording(tmp_path / "inner").contents() == [("drill.say", {"text": "bb"})]


def test_a_slip_in_a_probe_is_noted_at_the_end(out):
    traced = Traced(out, "-p", "event:drill.say /txet == 1/", "-p", "event:dirll.*", DRILL, "echo",
                    input="a\n")
    assert traced.tags == ["bad-filter", "probe-no-event", "recorded"]
    assert 'did you mean "text"' in traced.err


def test_a_mark_is_recorded_whatever_the_probes_and_stays_text(out):
    traced = Traced(out, "-p", "event:drill.say", AGENT, "mark", "step", "\x1b[2J two")
    assert traced.contents() == [("mark", {"text": "step \x1b[2J two"})]
    assert "\x1b" not in xentrail("dump", out).out
    alone = Run("xentrail-agent", "mark", "x")
    assert (alone.status, alone.tags) == (0, ["no-session"])
    assert Run("xentrail-agent", "mark", "x" * 70000).status == 2


@pytest.mark.parametrize("arguments, status, tag", [
    (["no-such-program"], 127, "cannot-run"), (["/dev/null"], 126, "cannot-run"), ([], 2, "usage"),
    (["-p", "event:a(x=arg0)", "true"], 2, "bad-probe"),
    (["-p", "web:event:a", "true"], 2, "bad-probe"),
    (["-p", "event:a /domain == 1/", "true"], 1, "bad-filter"),
    (["--buffer-size", "1G", "true"], 2, "bad-config"), (["--max-data", "1", "true"], 2, "usage"),
])
def test_a_run_that_cannot_begin_leaves_nothing(out, arguments, status, tag):
    assert Traced(out, *arguments, status=status).tags == [tag]
    assert not out.exists()


def test_a_folder_that_is_not_empty_is_refused_before_the_program_runs(tmp_path):
    (tmp_path / "precious").write_text("x")
    assert Traced(tmp_path, "touch", tmp_path / "ran", status=1).tags == ["not-empty"]
    assert [path.name for path in tmp_path.iterdir()] == ["precious"]


def test_the_program_finds_its_signals_limits_and_files_as_without_us(out):
    show = ["sh", "-c", "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"], [
        "sh", "-c", "ulimit -n; ls /proc/self/fd"]
    for number, command in enumerate(show):
        traced = Traced(out.with_name(str(number)), *command)
        assert traced.out == subprocess.check_output(command, text=True)


def test_a_signal_goes_on_to_the_program_and_the_recording_is_whole(out):
    agent = subprocess.Popen([AGENT, "run", "-o", out, DRILL, "echo"], stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE)
    agent.stdin.write(b"last words\n")
    agent.stdin.flush()
    agent.stdout.readline()
    agent.terminate()
    assert agent.wait(timeout=60) == 128 + signal.SIGTERM
    assert texts(Recording(out)) == ["last words"] and Recording(out).node["ending"] == "stopped"


def test_what_the_disk_cannot_take_is_counted(out):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    traced = Traced(out, *SMALL, DRILL, "survive", 40_000, status=1, preexec_fn=limit_files)
    assert traced.tags == ["recorded", "cannot-write"]
    assert 0 < traced.tally() == 40_001 - traced.node["discarded"] < 40_000


@pytest.mark.parametrize("mischief, tags", [
    ("garbage", {"bad-program"}), ("version", {"protocol"}), ("resize", set()),
    ("scribble", set()), ("boast", {"bad-program"}), ("forge", set()), ("pose", {"bad-class"}),
    ("silence", set())])
def test_a_program_that_means_harm_costs_no_other_an_event(out, mischief, tags):
    traced = Traced(out, sys.executable, PROJECT / "tests/cli/vandal.py", mischief, DRILL, "count",
                    1, 1, 1000)
    assert tags <= set(traced.tags) <= tags | {"recorded", "bad-program"}
    others = [event for event in traced.events() if not event["event"].startswith("vandal.")]
    assert [event["fields"]["n"] for event in others] == list(range(1000))
    assert len(traced.babeltrace()) == traced.node["events"]


def test_a_block_gives_no_more_bytes_than_it_holds(out):
    traced = Traced(out, sys.executable, PROJECT / "tests/cli/vandal.py", "repeat", "true",
                    "0")
    assert (traced.node["events"], traced.node["discarded"]) == (1, 99)
