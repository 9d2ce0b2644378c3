"""Command lines of home, start, sessions and stop. The rest of them needs Xen."""

import json
import subprocess

import pytest
from programs import BUILD, need_xen, xentrail


@pytest.mark.parametrize("line, tag, said", [
    ("home now", "usage", "`xentrail start` starts a session"),
    ("home --ready-file", "usage", "its FILE is missing"),
    ("start", "usage", "name a file or folder"),
    ("start -", "usage", "name a file or folder"),
    ("start /dev/stdout", "usage", "name a file or folder"),
    ("start --ready-file r t", "usage", "returns once recording has begun"),
    ("start -e shed t", "bad-events", "sched.min"),
    ("start one two", "usage", 'not both "one" and "two"'),
    ("sessions web", "usage", "lists every session"),
    ("stop", "usage", "or --all"),
    ("stop --all web", "usage", "or --all"),
    ("snapshot --session web --pid 1", "usage", "not both"),
    ("recover --session web", "usage", "there is no option --session"),
])
def test_a_wrong_line_is_explained(tmp_path, line, tag, said):
    run = xentrail(*line.split(), cwd=tmp_path)
    assert (run.status, run.tags, run.out) == (2, [tag], "")
    assert said in run.err and f"see `xentrail {line.split()[0]} --help`" in run.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["record", "start"])
@pytest.mark.parametrize("name", ["", "42", "-x", "a b", "a/b", "a\x1b[2J", "é", "n" * 65])
def test_a_name_that_could_be_taken_for_something_else_is_refused(command, name):
    run = xentrail(command, f"--name={name}", "t")
    assert (run.status, run.tags) == (2, ["bad-name"]) and "\x1b" not in run.err


def test_a_line_too_long_for_the_daemon_is_refused_whole():
    run = xentrail("start", *["--verbose"] * 5000, "t")
    assert (run.status, run.tags) == (1, ["limit"])


def test_start_has_the_options_of_record_for_this_host():
    start, record = (xentrail(command, "--help").out.split("\n\n")
                     for command in ("start", "record"))
    assert start[0].startswith("Usage: xentrail start")
    assert "--probe" in start[2] and start[2].splitlines() == [
        line for line in record[2].splitlines() if not line.lstrip().startswith("--host")]


@pytest.mark.parametrize("command, empty", [("sessions", {"sessions": []}), ("break", [])])
def test_an_empty_list_is_json_too(command, empty):
    need_xen()
    out = subprocess.check_output(["unshare", "-rm", "sh", "-c", "mount -t tmpfs none /run && "
                                   f"{BUILD}/xentrail {command} --json"])
    assert json.loads(out) == empty
