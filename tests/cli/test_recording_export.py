"""A recording's nodes in each of the exports."""

import re
import subprocess

import pytest

from programs import xentrail
from recordings import MS, START, Node, capture, turns, write_recording
from test_export_perfetto import Trace

XEN = capture(turns(0, (1, 0, 0, 10 * MS), (2, 0, 20 * MS, 30 * MS)))


@pytest.fixture
def out(tmp_path):
    web = Node(ending="destroyed")
    web.packet(web.send(START + 2 * MS, 50)).packet(web.send(START + 4 * MS, 60), discarded=3)
    web.packet(web.send(START + 3 * MS, 70), vcpu=1)
    return write_recording(tmp_path / "out", XEN, web)


def test_perfetto_has_events_and_losses_beside_their_vcpu(out):
    trace = Trace(out)
    fields = {"tid": 7, "comm": "nginx"}
    assert trace.instants["alpha/d1 web/d1v0 events"] == [
        ("kprobe.tcp_sendmsg", 2 * MS, fields | {"size": 50}),
        ("kprobe.tcp_sendmsg", 4 * MS, fields | {"size": 60})]
    assert len(trace.instants["alpha/d1 web/d1v1 events"]) == 1
    assert trace.slices["alpha/d1 web/d1v0 losses"] == [("lost", 2 * MS, 4 * MS, {"count": 3})]
    assert trace.spans("alpha/d1 web/d1 losses") == [("gap", 4 * MS, 30 * MS)]
    plain = Trace(out / "xen.trace")
    assert all(trace.slices[path] == slices for path, slices in plain.slices.items())


def test_ctf_has_a_stream_for_each_of_a_nodes_vcpus(out, tmp_path):
    assert xentrail("export", "-o", tmp_path / "x.ctf", out).status == 0
    done = subprocess.run(["babeltrace2", "-c", "sink.text.details", tmp_path / "x.ctf"],
                          capture_output=True, text=True, check=True)
    assert done.stdout.count("Event `") == xentrail("info", "--json", out).json["records"]
    assert "Discarded events (3 events)" in done.stdout and "Discarded packets" in done.stdout
    assert re.findall(r"vcpu: (\d)\n +domain_name: web\n(?:.*\n){3} +size: (\d+)", done.stdout) == [
        ("0", "50"), ("1", "70"), ("0", "60")]
    assert '"web"' in (tmp_path / "x.ctf/metadata").read_text()
    assert (tmp_path / "x.ctf/node1-vcpu1").exists()


def test_jsonl_is_the_dump_and_runstates_are_xens(out):
    assert xentrail("export", "--jsonl", out).out == xentrail("dump", "--json", out).out
    table = ["export", "--csv", "--table", "runstates"]
    assert xentrail(*table, out).out == xentrail(*table, out / "xen.trace").out


@pytest.mark.parametrize("name", ["xen.trace", "manifest.json", "nodes/web/stream-0"])
def test_no_file_of_a_recording_is_overwritten(out, name):
    before = (out / name).read_bytes()
    run = xentrail("export", "--csv", "-o", out / name, out)
    assert (run.tags, (out / name).read_bytes()) == (["output-is-input"], before)
