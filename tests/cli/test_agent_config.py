"""The agent's command line and configuration file."""

import re
import shlex

import pytest
import scripted_agent as wire
from programs import PROJECT, Run
from scripted_home import Home

MANUAL = (PROJECT / "docs/man/xentrail-agent.1").read_text()
CLEAN = "allow = tracepoint, kprobe\nhome = 7\nmax-data = 64M\nspool = /var/my spool\n"


def check(tmp_path, text):
    (tmp_path / "conf").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Run("xentrail-agent", "--check", "--config", tmp_path / "conf")


def test_it_prints_settings_that_it_reads_again(tmp_path):
    printed = check(tmp_path, CLEAN).out
    assert printed.splitlines() == [
        "allow = tracepoint,kprobe", "follow-pointers = yes", "uprobe-offsets = no",
        "break = none", "max-halt = 600000ms", "home = 7",
        "max-data = 67108864", "buffer-size = 2097152", "keep-abandoned = 86400s",
        "program-buffer-size = 4194304", "program-prefault = 134217728",
        "program-sockets = /run/xentrail-agent", "spool = /var/my spool"]
    assert check(tmp_path, printed).out == printed


def test_the_installed_file_shows_every_default_and_only_dom0_is_obeyed(tmp_path):
    installed = (PROJECT / "guest-agent/package/agent.conf").read_text()
    defaults = check(tmp_path, "").out
    assert "home = 0\n" in defaults and check(tmp_path, installed).out == defaults
    settings = re.findall(r"^#?([a-z-]+ = .*\n)", installed, re.MULTILINE)
    assert len(settings) == defaults.count("\n")
    assert check(tmp_path, "".join(settings)).out == defaults


@pytest.mark.parametrize("text", [
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "  # why\n\n\t").rstrip(),
    'ALLOW=K  Tracepoint\nHome\t= 7\nmax-data = 64 MiB\nspool = "/var/my spool"',
])
def test_a_variation_reads_like_the_clean_file(tmp_path, text):
    assert check(tmp_path, text).out == check(tmp_path, CLEAN).out


@pytest.mark.parametrize("line, words", [
    ("alow = all", 'did you mean "allow"?'),
    ("allow = kprobes", 'did you mean "kprobe"?'),
    ("allow =", "has no value"),
    ("allow kprobe", "KEY = VALUE"),
    ("home = web", "a domain's id"),
    ("max-data = 0", "between 4 KiB"),
    ("break = yes", "name the programs"),
    ("break = bin/shop", "nor its whole path"),
    ("max-halt = 0", "more than 0"),
    ("spool = here", "whole path"),
    ("uprobe-offsets = no", "set twice"),
])
def test_a_slip_is_refused_with_its_line(tmp_path, line, words):
    run = check(tmp_path, f"# first\r\nuprobe-offsets = yes\n\n{line}\n")
    assert (run.status, run.tags, run.out) == (1, ["bad-config"], "")
    assert "conf:4: " in run.err and words in run.err


def test_a_file_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path):
    assert check(tmp_path, CLEAN.encode("utf-16")).tags == ["not-text"]
    assert Run("xentrail-agent", "--check", "-c", tmp_path / "none").tags == ["cannot-open"]


@pytest.mark.parametrize("arguments", [["--serve", "0"], ["--serve"], ["--what"], ["operand"]])
def test_wrong_usage(arguments):
    run = Run("xentrail-agent", *arguments)
    assert (run.status, run.tags) == (2, ["usage"])


def test_what_is_not_allowed_is_neither_offered_nor_armed(tmp_path):
    (tmp_path / "conf").write_text("allow = tracepoint uprobe\nfollow-pointers = no")
    home = Home(tmp_path, "--config", tmp_path / "conf")
    assert home.greet()["abilities"] == "tracepoint"
    for probe in ("kprobe:steady", "t:a:b(x=arg0, y=*arg1)", "t:a:b(x=arg0:string)", "u:a:b+1"):
        assert home.ask(wire.PROBE, wire.REFUSED, probe=probe)["tag"] == "probe-not-allowed"
    assert home.ask(wire.PROBE, wire.REFUSED, probe="t:a:b(x=arg0)")["tag"] == "probe-no-symbol"
    assert home.close() == 0


def test_the_manual_has_every_option_and_key_and_its_example_runs(tmp_path):
    for option in re.findall(r" --([a-z-]+)", Run("xentrail-agent", "--help").out):
        assert f"Fl -{option}" in MANUAL
    sample = re.search(r"\.Bd -literal.*?\n(.*?)\.Ed", MANUAL, re.DOTALL)[1]
    (tmp_path / "agent.conf").write_text(sample)
    run = Run(*shlex.split(re.search(r"\.Dl (.*)", MANUAL)[1]), cwd=tmp_path)
    assert "allow = tracepoint,syscall\n" in run.out
    for line in run.out.splitlines():
        assert f".It Cm {line.split()[0]} " in MANUAL
