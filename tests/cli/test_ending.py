"""A capture shows whether it ended well. tests/lab/test_output_faults.py plants the causes."""

import subprocess

import pytest
from programs import ENDED, SAMPLES, compressed, described, xentrail
from recordings import write_recording
from scheduling import ENTRY, MS, SECOND
from stream import BLOCKED, RUNNING, change, item, record, window
from test_export_perfetto import Trace

START = described(name="h", time="2025-01-01T00:00:00Z", collector="xentrail", marks_end=1)


def windows(second):
    return [window(cpu, change(time, 1, cpu, BLOCKED, RUNNING), record(ENTRY, time + MS),
                   change(time + 2 * MS, 1, cpu, RUNNING, BLOCKED))
            for time in range(second * SECOND, (second + 1) * SECOND, 250 * MS) for cpu in (0, 1)]


BODY = b"".join(windows(1))
WHOLE, UNENDED = START + BODY + ENDED, START + BODY
LATER = described(name="h", time="2025-01-01T00:00:08Z", collector="xentrail", marks_end=1)


def part(number, cause="rotation", count=None):
    """With a `count` of windows, it has lost the rest."""
    start = START + (window(0, item(kind="part", number=number)) if number > 1 else b"")
    end = window(0, item(kind="end", cause=cause)) if cause else ENDED
    return start + b"".join(windows(number)[:count]) + (end if count is None else b"")


def judge(*paths, **settings):
    run = xentrail("info", "--json", *paths, **settings)
    return run.json["ending"], run.json["lost_records_exact"], run.tags


def judge_data(data):
    return judge("-", input=data)


@pytest.mark.parametrize("pack", [bytes, compressed])
def test_only_the_whole_file_is_complete_wherever_it_is_cut(pack):
    pieces = [START, *windows(1), ENDED]
    for count in range(1, len(pieces)):
        assert judge_data(b"".join(map(pack, pieces[:count]))) == (
            "incomplete", False, ["incomplete"])
    assert judge_data(b"".join(map(pack, pieces))) == ("complete", True, [])
    assert judge_data(pack(UNENDED) + pack(ENDED)[:5]) == ("incomplete", False, ["cut-short"])


def test_a_file_that_is_still_being_written_is_not_remembered_as_incomplete(tmp_path):
    path = tmp_path / "t"
    path.write_bytes(UNENDED + window(0, *[record(ENTRY, 3 * SECOND)] * 10_000) * 150)
    assert [judge(path), judge(path)] == 2 * [("incomplete", False, ["incomplete"])]
    with open(path, "ab") as file:
        file.write(ENDED)
    assert [judge(path), judge(path)] == 2 * [("complete", True, [])]


def test_a_capture_that_cannot_say_claims_nothing():
    for path in SAMPLES / "capture-v1.trace.zst", SAMPLES / "stock-4.17.trace.zst":
        ending, _, tags = judge(path)
        assert ending is None and "incomplete" not in tags
        assert "unknown: this kind of capture does not mark" in xentrail("info", path).out
    assert judge_data(BODY[:-4])[:2] == ("incomplete", False)


@pytest.mark.parametrize("end", [b"", ENDED])
def test_what_was_recovered_from_a_killed_recorder_is_incomplete(end):
    data = START + window(0, item(kind="snapshot", recovered=1)) + BODY + end
    assert judge_data(data) == ("incomplete", False, ["incomplete"])
    assert "was recovered from" in xentrail("info", "-", input=data).err


@pytest.mark.parametrize("first, second, endings", [
    (WHOLE, LATER + b"".join(windows(9)) + ENDED, ["complete", "complete"]),
    (UNENDED, LATER + b"".join(windows(9)) + ENDED, ["incomplete", "complete"]),
    (WHOLE, LATER + b"".join(windows(9)), ["complete", "incomplete"]),
    (WHOLE, b"".join(windows(2)), ["complete", None])], ids=["both", "second", "first", "stock"])
def test_captures_that_were_joined_each_have_their_own_ending(first, second, endings):
    info = xentrail("info", "--json", "-", input=first + second).json
    assert [capture["ending"] for capture in info["captures"]] == endings
    assert info["ending"] == ("incomplete" if "incomplete" in endings else endings[1])
    assert info["lost_records_exact"] == ("incomplete" not in endings)


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("parts, expected", [
    ([part(1), part(2, "split"), part(3, None)], ("complete", True, [])),
    ([part(3, None), part(1), part(2)], ("complete", True, [])),
    ([part(2), part(3, None)], ("complete", True, [])),
    ([part(1), part(2)], ("continued", True, ["continued"])),
    ([part(1, "split")], ("continued", True, ["continued"])),
    ([part(1), part(3, None)], ("complete", False, ["missing-part"])),
    ([part(1), part(2, count=3), part(3, None)], ("incomplete", False, ["incomplete"])),
    ([part(1), part(2, count=3)], ("incomplete", False, ["incomplete"])),
    ([part(1), part(2, count=0)], ("incomplete", False, ["incomplete"])),
], ids=["all", "newest first", "newest", "oldest", "split", "hole", "cut", "killed", "just begun"])
def test_rotated_parts_are_judged_together(tmp_path, parts, expected, is_joined):
    for number, data in enumerate([b"".join(parts)] if is_joined else parts):
        (tmp_path / f"t.{number}").write_bytes(data)
    assert judge(tmp_path) == expected


def test_a_recording_is_only_as_complete_as_its_capture(tmp_path):
    assert judge(write_recording(tmp_path, UNENDED))[:2] == ("incomplete", False)


@pytest.mark.parametrize("line, shown", [
    ("info", "incomplete: some records are missing"), ("report", "lacks its end"),
    ("why", "lacks its end"), ("why 1", "lacks its end"), ("report --html", "It is incomplete"),
    ("report runstate --json", '"incomplete"'), ("dump", ""),
    ("export --clickhouse --table events", "")])
def test_every_reader_tells(line, shown):
    whole, unended = (xentrail(*line.split(), "-", input=data) for data in (WHOLE, UNENDED))
    assert "incomplete" not in whole.tags and (not shown or shown not in whole.out)
    assert (unended.status, unended.tags.count("incomplete")) == (0, 1)
    assert shown.encode() in unended.raw_out and b"gaps of unknown size" not in unended.raw_out


@pytest.mark.parametrize("data, ending", [(WHOLE, "complete"), (UNENDED, "incomplete")],
                         ids=["whole", "unended"])
def test_exports_keep_the_ending(tmp_path, data, ending):
    marks = Trace("-", input=data).instants["h"]
    assert [mark[0] for mark in marks] == [ending] * (ending != "complete")
    assert xentrail("export", "--ctf", "-o", tmp_path / "ctf", "-", input=data).status == 0
    assert f"xentrail_ending: {ending}\n" in subprocess.run(
        ["babeltrace2", "-c", "sink.text.details", tmp_path / "ctf"], capture_output=True,
        text=True, check=True).stdout
