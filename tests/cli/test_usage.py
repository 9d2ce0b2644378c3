"""Command lines: what is accepted, what is refused, and what the manual says."""

import re
import subprocess
from pathlib import Path

import pytest
from programs import BUILD, PROJECT, SAMPLES, Run, need_xen, xentrace, xentrail

STOCK_OPTIONS = {
    "log-thresh": "1", "poll-sleep": "1", "cpu-mask": "0", "evt-mask": "all", "trace-buf-size": "1",
    "reserve-disk-space": "1", "time-interval": "1", "memory-buffer": "1M", "discard-buffers": None,
    "dont-disable-tracing": None, "start-disabled": None, "version": None}
MANUALS = {
    ("xentrace",): "xentrace.1", ("xentrail", "record"): "xentrace.1 xentrail-nodes.1",
    ("xentrail", "nodes"): "xentrail-nodes.1", ("xentrail", "probes"): "xentrail-nodes.1",
    ("xentrail", "pull"): "xentrail-nodes.1",
    ("xentrail", "snapshot"): "xentrail.1", ("xentrail", "recover"): "xentrail.1",
    ("xentrail", "info"): "xentrail.1", ("xentrail", "report"): "xentrail.1",
    ("xentrail", "dump"): "xentrail.1", ("xentrail", "format"): "xentrail.1",
    ("xentrail", "export"): "xentrail-export.1",
    ("xentrail", "flows"): "xentrail-flows.1", ("xentrail", "sender"): "xentrail-flows.1",
    ("xentrail", "receiver"): "xentrail-flows.1",
    ("xentrail", "explain"): "xentrail-explain.1",
    ("xentrail", "break"): "xentrail-break.1",
    ("xentrail", "view"): "xentrail-view.1",
    ("xentrail", "top"): "xentrail-top.1",
    ("xentrail", "home"): "xentrail-home.1", ("xentrail", "sessions"): "xentrail-home.1",
    ("xentrail", "stop"): "xentrail-home.1",
    ("xentrail", "why"): "xentrail.1", ("xentrail-gen",): "xentrail-gen.1"}


def test_the_drop_in_keeps_the_stock_version_and_statuses():
    version = xentrace("-V")
    assert (version.status, version.out) == (0, "xentrace v1.2\n")
    for option, status in (("--help", 0), ("-h", 1), ("-?", 1)):
        helped = xentrace(option)
        assert (helped.status, helped.out.split()[:2]) == (status, ["Usage:", "xentrace"])


@pytest.mark.parametrize("name", STOCK_OPTIONS)
def test_every_prefix_that_the_stock_tool_accepts_is_accepted(name):
    value = [STOCK_OPTIONS[name]] if STOCK_OPTIONS[name] else []
    unique = [name[:length] for length in range(1, len(name) + 1)
              if sum(other.startswith(name[:length]) for other in STOCK_OPTIONS) == 1]
    run = xentrace(*[word for prefix in unique for word in (f"--{prefix}", *value)], "-V")
    assert (run.status, run.out) == (0, "xentrace v1.2\n")


def test_a_released_prefix_survives_a_new_option():
    assert xentrace("--o", "--keep-crashes", "2", "-V").status == 0
    assert "could be" in xentrail("record", "--o").err


@pytest.mark.parametrize("line, tag, said", [
    ("-q", "usage", "there is no option -q"),
    ("--colour=no", "usage", "there is no option --colour;"),
    ("--ro 1M", "usage", "--ro could be --rotate-size or --rotate-time"),
    ("t -e", "usage", "-e (--evt-mask): its EVENTS is missing"),
    ("--describe=yes", "usage", "--describe: it takes no value"),
    ("one two", "usage", 'not both "one" and "two"'),
    ("-e shed", "bad-events", "sched.min"),
    ("-c 3-1", "bad-cpus", "write 1-3"),
    ("-T soon", "bad-number", '-T (--time-interval): "soon" is not a time'),
    ("-M 64", "bad-number", "with a unit such as 64M"),
    ("-M 1X", "bad-number", "is not a size"),
    ("--keep 0", "bad-number", "more than 0"),
    ("--keep-parts 3", "usage", "needs --rotate-size"),
    ("-M 1M --rotate-size 1M", "usage", "cannot rotate"),
    ("--keep 5s --queue 1M", "usage", "has no --queue"),
    ("--keep-crashes 2", "usage", "need --on-crash"),
    ("--domain web,,db", "usage", "--domain: a name is empty"),
    ("--domain=", "usage", "--domain: a name is empty"),
    ("--overwrite --keep 5s", "usage", "leave out --keep"),
    ("--overwrite -x", "usage", "leave out --keep, -x and -X"),
    ("--overwrite --rotate-size 1M", "usage", "neither rotates"),
])
def test_a_wrong_line_is_explained_before_anything_is_touched(tmp_path, line, tag, said):
    for command, status in ((["xentrace"], 1), (["xentrail", "record"], 2)):
        run = Run(*command, *line.split(), cwd=tmp_path)
        assert (run.status, run.tags, run.out) == (status, [tag], "")
        assert said in run.err and f"see `{' '.join(command)} --help`" in run.err
    assert list(tmp_path.iterdir()) == []


def test_a_machine_that_cannot_record_says_why_and_leaves_no_file(tmp_path):
    # Guests of Xen, such as some clouds' machines, are refused for another reason.
    is_guest = Path("/sys/hypervisor/properties/features").exists()
    run = xentrace("-t", "5", "-e", "0x20000", "-T", "1", "t", cwd=tmp_path)
    assert run.status == 1
    assert run.tags == ["no-effect", "empty-mask", "not-dom0" if is_guest else "no-xen"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("line", [
    "", "frobnicate", "info", "info - -", "report", "report runstate", "report nothing f",
    "info --cpu-hz 2400 f", "snapshot --pid x", "dump", "dump --json --csv f", "format",
    "dump --from soon f", "dump --vendor arm f", "dump --xen-version new f", "format -c x d f"])
def test_wrong_usage_gives_status_2(line):
    run = xentrail(*line.split())
    assert (run.status, run.out) == (2, "") and run.err


@pytest.mark.parametrize("line, said", [
    ("--on web --process shop --at main", "give --on, --process, --at and --user"),
    ("--list --user alice", "either set a breakpoint"),
    ("--on a --on b", "given twice"),
    ("--by name", "--by"),
    ("--timeout 0", "more than 0"),
    ("--user " + 64 * "x", "limit of 63 bytes"),
    ("--on a --process b --at c --user d --no-route --route-hook e", "either HAProxy or a hook"),
    ("handle_order", "give the place with --at"),
])
def test_a_wrong_breakpoint_is_explained(line, said):
    run = xentrail("break", *line.split())
    assert (run.status, run.out) == (2, "") and said in run.err


def test_a_mistyped_command_gets_the_nearest():
    assert 'did you mean "record"?' in xentrail("recrod").err
    assert "`xentrail --help` lists them" in xentrail("frobnicate").err


def test_what_a_user_typed_cannot_control_the_terminal():
    assert "\\x1b[2J" in xentrail("info", "\x1b[2J").err


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "wb") as full:
        run = xentrail("info", SAMPLES / "capture-v1.trace.zst", stdout=full)
    assert (run.status, run.tags) == (1, ["write-failed"])


@pytest.mark.parametrize("command", MANUALS)
def test_the_manual_has_every_option(command):
    rendered = subprocess.run(["mandoc", "-T", "ascii", *MANUALS[command].split()],
                              cwd=PROJECT / "docs/man", capture_output=True, text=True,
                              check=True).stdout
    manual = re.sub(".\b", "", rendered)
    options = re.findall(r"^  (?:(-\w), |    )(--[\w-]+)", Run(*command, "--help").out, re.M)
    assert len(options) >= 2
    for short, long in options:
        assert re.search(rf"^ +{short + ', ' if short else ''}{long}\b", manual, re.M), long


def test_the_drop_in_needs_no_library_for_reading():
    need_xen()
    needed = subprocess.run(["readelf", "-d", BUILD / "xentrace"], capture_output=True, text=True,
                            check=True).stdout
    assert "libxenctrl" in needed and "jansson" not in needed and "libxml" not in needed


def test_recording_does_not_load_libxml2():
    needed = subprocess.run(["ldd", BUILD / "xentrail"], capture_output=True, text=True,
                            check=True).stdout
    assert "jansson" in needed and "libxml" not in needed and "microhttpd" not in needed
