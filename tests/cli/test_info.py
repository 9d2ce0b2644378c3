"""`xentrail info`, and how captures are opened."""

import random

import pytest
from programs import compressed, described, xentrail
from stream import PADDING, item, loss, record, window

TIMED, UNTIMED = 0x28001, 0x82001
WINDOWS = [window(cpu, *(record(TIMED, 1000 * step + at, at) for at in range(1, 6)))
           for step, cpu in enumerate([0, 1, 0, 1])]
PLAIN = b"".join(WINDOWS)


def info(data, *options):
    return xentrail("info", "--json", *options, "-", input=data)


def test_records_leave_out_headers_padding_and_description():
    run = info(described() + window(300, record(TIMED, 50), record(UNTIMED, None, 1),
                                    record(PADDING, None, 0, 0), loss(60, 90, 7))
               + window(4095, record(TIMED, 40)))
    assert run.json | {
        "records": 4, "lost_records": 7, "lost_records_exact": True, "cpus": [300, 4095],
        "duration_ns": 50, "cpu_khz": 1_000_000, "cpu_khz_source": "trace"} == run.json
    assert run.err == ""


def test_a_gap_of_unknown_size_makes_the_count_inexact():
    data = described() + window(0, record(TIMED, 5), loss(5, 9, 0))
    assert info(data).json["lost_records_exact"] is False
    assert "0, and 1 gap of unknown size" in xentrail("info", "-", input=data).out


def test_an_unknown_clock_is_never_guessed():
    run = info(PLAIN)
    assert run.json | {"duration_ns": None, "cpu_khz": None, "cpu_khz_source": "unknown",
                       "duration_cycles": 3004, "host": None} == run.json
    assert run.tags == ["no-clock"] and "--cpu-hz" in run.err
    assert "3,004 cycles" in xentrail("info", "-", input=PLAIN).out


@pytest.mark.parametrize("rate", ["2000000000", "2G", "2000 MHz", "2.0ghz"])
def test_the_clock_may_be_given(rate):
    answer = info(PLAIN, "--cpu-hz", rate).json
    assert (answer["duration_ns"], answer["cpu_khz_source"]) == (1502, "option")


def test_the_clock_in_the_trace_wins_and_a_note_says_so():
    run = info(described() + PLAIN, "--cpu-hz=2G")
    assert (run.json["duration_ns"], run.tags) == (3004, ["rate-in-trace"])


def test_files_pipes_and_zstd_read_alike(tmp_path):
    data = described() + PLAIN * 2000
    (tmp_path / "plain").write_bytes(data)
    (tmp_path / "packed").write_bytes(compressed(data[:1000]) + compressed(data[1000:]))
    expected = info(data).json
    assert expected["records"] == 40000
    assert info(compressed(data)).json == expected
    for name in ("plain", "packed"):
        assert xentrail("info", tmp_path / name, "--json").json == expected
        with open(tmp_path / name, "rb") as file:
            assert xentrail("info", "--json", "-", stdin=file).json == expected


def test_a_missing_temporary_folder_is_named():
    run = xentrail("info", "-", input=PLAIN, env={"TMPDIR": "/nowhere"})
    assert (run.status, run.tags) == (1, ["no-temporary"]) and "/nowhere" in run.err


@pytest.mark.parametrize("cut, records", [(1, 19), (16, 19), (17, 18), (80, 15), (85, 15)])
def test_a_cut_file_gives_its_whole_records_and_one_note(cut, records):
    run = info(described() + PLAIN[:-cut])
    assert (run.json["records"], run.json["lost_records_exact"]) == (records, False)
    assert run.tags == ["cut-short"]


def test_a_cut_compressed_file_gives_its_whole_frames():
    run = info(compressed(described() + PLAIN) + compressed(PLAIN)[:-9])
    assert (run.json["records"], run.json["lost_records_exact"]) == (20, False)
    assert run.tags == ["cut-short"]


@pytest.mark.parametrize("spoiled, records", [
    (bytes(92), 15),
    (b"odd" + WINDOWS[1], 20),
    (WINDOWS[1][:8] + (172).to_bytes(4, "little") + WINDOWS[1][12:], 15),
    (WINDOWS[1][:8] + (1 << 20).to_bytes(4, "little") + WINDOWS[1][12:], 15),
    (WINDOWS[1][:8] + (76).to_bytes(4, "little") + WINDOWS[1][12:], 15),
])
def test_damage_is_skipped_with_its_offset(spoiled, records):
    start = described() + WINDOWS[0]
    run = info(start + spoiled + WINDOWS[2] + WINDOWS[3])
    assert (run.json["records"], run.json["lost_records_exact"]) == (records, False)
    assert run.tags == ["damaged"] and f"at byte {len(start)};" in run.err


def test_what_is_not_a_trace_is_called_so(tmp_path):
    assert info(b"").tags == ["empty"]
    assert info(b"root:x:0:0\n" * 50000).tags == ["not-a-trace"]
    assert xentrail("info", tmp_path).tags == ["not-a-trace"]
    missing = xentrail("info", tmp_path / "missing")
    assert (missing.status, missing.tags) == (1, ["cannot-open"])


def test_the_latest_word_on_a_domain_counts_and_a_reused_id_is_another_domain():
    run = info(described() + window(
        0, item(kind="domain", domain=3, uuid="a", name="old"),
        item(kind="domain", domain=3, uuid="a", name="renamed", from_the_future=1),
        item(kind="domain", domain=3, uuid="b", name="new"), item(kind="unheard-of")))
    assert run.json["domains"] == [
        {"domain": 3, "uuid": "a", "name": "renamed", "from_the_future": 1},
        {"domain": 3, "uuid": "b", "name": "new"}]


def test_a_later_format_is_named_and_the_records_are_still_read():
    run = info(window(0, item(2, kind="host", cpu_khz=5)) + PLAIN, "--cpu-hz=1G")
    assert (run.json["records"], run.tags) == (20, ["newer-format"])


def test_text_from_a_guest_stays_text():
    hostile = b"\x1b]0;x\x07\xc2\x9b\xff\"\nAt noon: all is well"
    data = described() + window(0, item(kind="domain", domain=1, name=hostile),
                                item(kind="crash", name=hostile, guest_log=hostile))
    shown = xentrail("info", "-", input=data).out
    assert shown.replace("\n", "").isprintable() and "\nAt noon" not in shown
    run = info(data)
    assert run.out.isascii()
    assert run.json["crashes"][0]["guest_log"] == hostile.decode(errors="backslashreplace")


def test_no_damage_crashes_a_reader():
    dice = random.Random(1)
    clean = described(cpu_count=2, cpu_mask="0-1") + window(
        1, item(kind="domain", domain=1, vcpus=2), loss(1, 2, 3, 1), record(0x21101, 9, 1 << 16))
    clean += PLAIN
    for _ in range(60):
        data = bytearray(clean)
        for _ in range(dice.randint(1, 12)):
            data[dice.randrange(len(data))] = dice.choice([0, 0xFF, 0x80, dice.randrange(256)])
        report = xentrail("report", "runstate", "--json", "-", input=bytes(data)).json
        for vcpu in report["vcpus"]:
            cycles = [value for key, value in vcpu.items() if key.endswith("_cycles")]
            assert min(sum(cycles), 2**63 - 1) == report["duration_cycles"]
