"""What each released format version stored still opens, whole. See tests/samples/README.md."""

import json
import re
import subprocess

import pytest
from programs import SAMPLES, dump, need_xen, xentrail
from stream import Capture, packed, window


def expected(name):
    return json.loads((SAMPLES / f"{name}.json").read_text())


def contains(answer, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        return all(key in answer and contains(answer[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(answer) == len(part) and all(map(contains, answer, part))
    return answer == part


@pytest.fixture
def ring(tmp_path):
    need_xen()
    path = tmp_path / "rings" / "xentrail-flight-1-1"
    path.parent.mkdir()
    subprocess.run(["zstd", "-dq", SAMPLES / "flight-v1.ring.zst", "-o", path], check=True)
    path.chmod(0o600)
    return path


def test_a_capture_of_version_1():
    path = SAMPLES / "capture-v1.trace.zst"
    info = xentrail("info", "--json", path).json
    assert contains(info, expected("capture-v1.info"))
    assert info["records"] == len(Capture(path).records)
    assert contains(xentrail("report", "runstate", "--json", path).json,
                    expected("capture-v1.runstate"))


def test_a_recording_of_version_1():
    path = SAMPLES / "recording-v1"
    run = xentrail("dump", "--json", path)
    assert run.err == ""
    assert contains(xentrail("info", "--json", path).json, expected("recording-v1.info"))
    assert [event["fields"]["comm"] for event in run.json_lines
            if event["event"] == "kprobe.do_nanosleep"][:1] == ["lab-load"]
    clocks = xentrail("report", "clocks", "--json", path).json["nodes"]
    assert [(row["judged"], row["share"]) for row in clocks] == [(33, 1), (25, 1)]
    shifted = xentrail("report", "clocks", "--set", "shift=20ms", "--json", path).json["nodes"]
    assert all(row["share"] < 0.9 for row in shifted)


@pytest.mark.parametrize("node", ["web", "db"])
def test_babeltrace_reads_a_recordings_nodes_as_we_do(node):
    path = SAMPLES / "recording-v1"
    theirs = subprocess.run(["babeltrace2", "--clock-cycles", path / "nodes" / node], text=True,
                            capture_output=True, check=True).stdout.splitlines()
    ours = xentrail("dump", "--json", "--filter", f'node == "{node}"', path).json_lines
    assert len(ours) == len(theirs) > 0
    for event, line in zip(ours, theirs):
        assert int(line[1:line.index("]")]) == int(event["tsc"])
        assert f"{event['event']}: {{ cpu_id = {event['vcpu']} }}" in re.sub(
            r"events_before.*?, (?=cpu_id)|, event_count = \d+", "", line)
        for name, value in event["fields"].items():
            assert f"{name} = {value}".lower() in line.replace('"', "").lower()


def test_a_flight_recorder_of_version_1(ring, tmp_path):
    listed = xentrail("recover", "--list", "--ring-dir", ring.parent)
    assert " dead " in listed.out
    assert xentrail("snapshot", "--ring-dir", ring.parent).tags == ["no-recorder"]

    assert xentrail("recover", "-r0", "--ring-dir", ring.parent, tmp_path / "t").status == 0
    info = xentrail("info", "--json", tmp_path / "t").json
    assert contains(info, expected("flight-v1.info"))
    assert info["records"] == len(Capture(tmp_path / "t").records)
    assert not ring.exists()


def test_a_recorder_that_cannot_be_saved_is_kept(ring):
    run = xentrail("recover", "--ring-dir", ring.parent, "/dev/full")
    assert (run.status, run.tags, ring.exists()) == (1, ["disk-full"], True)


def test_of_several_recorders_one_must_be_chosen_for_a_file(ring, tmp_path):
    ring.with_name("xentrail-flight-2-2").hardlink_to(ring)
    run = xentrail("recover", "--ring-dir", ring.parent, tmp_path / "t")
    assert (run.status, run.tags) == (1, ["several-recorders"])


@pytest.mark.parametrize("offset, tag", [
    (0, "bad-recorder"), (8, "newer-format"), (23, "bad-recorder")])
def test_a_recorder_that_cannot_be_read_is_named_and_kept(ring, tmp_path, offset, tag):
    with open(ring, "r+b") as file:
        file.seek(offset)
        file.write(b"\x7f")
    run = xentrail("recover", "--ring-dir", ring.parent, tmp_path / "t")
    assert (run.status, run.tags, ring.exists()) == (1, [tag, "no-recorder"], True)


def test_descriptions_of_version_1():
    capture = window(0, packed(0x0100F013, 1, "bBBHBHH2s2s2xf8s", 1, 2, 5, 0xFFE, 3, 80, 443, b"ab",
                               b"c", 0.5, b"done"), packed(0x0100F010, 2, "Q", 16))
    run = dump(capture, "--events", SAMPLES / "descriptions-v1.xml", "--vendor=amd",
               "--xen-version=4.17")
    assert [event["fields"] for event in run.events] == [
        {"number": 3, "kind": "some", "detail": {"pair": {"low": 5, "high": -2}},
         "mode": ["read", "write"], "ports": [80, 443], "tags": ["ab", "c"], "load": {"share": 0.5},
         "text": "done"}, {"where": "0x10"}]
