"""The usual build, beside the libraries of Debian 13."""

import json

from ctf_traces import write_ctf_2
from programs import BUILD, SAMPLES
from trees import attempt, environment, run
from xenlab import parts


def with_babeltrace_2_1(*arguments):
    libraries = parts.babeltrace_2_1() / "usr/lib/x86_64-linux-gnu"
    return attempt(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
                   BUILD / "xentrail", *arguments, env=environment(
                       BABELTRACE_PLUGIN_PATH=str(libraries / "babeltrace2/plugins"),
                       XENTRAIL_PLUGIN_PATH=str(BUILD / "plugins")))


def test_ctf_2_is_read(tmp_path):
    done = with_babeltrace_2_1("dump", "--json", write_ctf_2(tmp_path / "ust"))
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each["time_ns"], each["host"], each["event"]) for each in events] == [
        (0, "web", "app.request"), (1000, "web", "app.request")]
    assert [each["fields"] for each in events] == [
        {"state": "idle", "is_cached": 1, "flags": 0x102, "digest": {}, "size": 300,
         "detail": {"option": -1}},
        {"state": "busy", "is_cached": 0, "flags": 0, "digest": {}, "size": 7,
         "detail": {"path": "/index"}}]
    assert "BLOBs: 1, the first in app.request" in done.stderr


def test_ctf_1_8_reads_as_before():
    question = "dump", "--json", SAMPLES / "lttng-ust"
    assert with_babeltrace_2_1(*question).stdout == run(BUILD / "xentrail", *question) != ""
