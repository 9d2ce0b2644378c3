"""No output replaces a trace without --force, nor an input at all. The lab tests the recorders."""

import bz2
import fcntl
import gzip
import io
import lzma
import random
import resource
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from cores import Ring, memory, write_core
from programs import SAMPLES, need_xen, xentrail
from stream import record

SAMPLE = SAMPLES / "capture-v1.trace.zst"


def unpack(name):
    return subprocess.run(["zstd", "-dc", SAMPLES / name], capture_output=True, check=True).stdout


PLAIN = unpack(SAMPLE.name)


def in_tar():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(SAMPLE, "t")
    return packed.getvalue()


def in_zip():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.write(SAMPLE, "t")
    return packed.getvalue()


TRACES = {
    "plain": PLAIN, "zstd": SAMPLE.read_bytes(), "gzip": gzip.compress(PLAIN[:999]),
    "bzip2": bz2.compress(PLAIN[:99]), "xz": lzma.compress(PLAIN[:999]), "tar": in_tar(),
    "zip": in_zip(), "cut": PLAIN[:5], "zeroed": bytes(200_000) + PLAIN,
    "garbled": random.Random(1).randbytes(200_000) + PLAIN, "erased": b"\xff" * 200_000 + PLAIN,
    "after-a-log": b"change evtmask to 0x2f000\n" * 9000 + PLAIN,
    "manifest": (SAMPLES / "recording-v1/manifest.json").read_bytes(),
    "pool": (SAMPLES / "pool-v1/pool.json").read_bytes(),
    "metadata": (SAMPLES / "lttng-ust/metadata").read_bytes(),
}

# Each reads `in`, or the folder `ring`, and ends with the name of its output.
READERS = ["report --html in -o", "export --csv in -o", "export --jsonl in -o",
           "export --perfetto in -o", "export --clickhouse in -o",
           "export --clickhouse --table runstates in -o"]
SAVERS = ["recover --dump in", "recover --ring-dir ring"]
SCHEMA = "export --clickhouse --table schema -o"


@pytest.fixture
def run(tmp_path):
    def run(command, *more, **settings):
        if "--dump" in command and not (tmp_path / "in").exists():
            write_core(tmp_path / "in", memory(Ring().write(record(0x28004, 1000, 7))))
        elif not (tmp_path / "in").exists():
            shutil.copy(SAMPLE, tmp_path / "in")
        if "--ring-dir" in command and not (tmp_path / "ring").exists():
            need_xen()
            (tmp_path / "ring").mkdir()
            (tmp_path / "ring/xentrail-flight-1").write_bytes(unpack("flight-v1.ring.zst"))
            (tmp_path / "ring/xentrail-flight-1").chmod(0o600)
        return xentrail(*command.split(), *more, cwd=tmp_path, **settings)

    return run


@pytest.mark.parametrize("command", [*READERS, *SAVERS, SCHEMA])
def test_a_trace_is_replaced_only_by_force(run, tmp_path, command):
    old = tmp_path / "old"
    old.write_bytes(PLAIN)
    refused = run(command, "old")
    assert (refused.status, refused.tags[-1], old.read_bytes()) == (1, "output-exists", PLAIN)
    assert "--force" in refused.err
    assert run(command, "old", "--force").status == 0
    assert old.read_bytes() not in (PLAIN, b"")
    assert list(tmp_path.glob("old?*")) == []


@pytest.mark.parametrize("kind", TRACES)
def test_a_trace_is_known_by_its_contents_in_any_state(run, tmp_path, kind):
    (tmp_path / "x.pftrace").write_bytes(TRACES[kind])
    (tmp_path / "link").symlink_to("x.pftrace")
    for name in "x.pftrace", "link":
        assert run("export --perfetto in -o", name).tags == ["output-exists"]
    assert (tmp_path / "x.pftrace").read_bytes() == TRACES[kind]


def test_every_file_of_a_recording_is_kept(run, tmp_path):
    recording = shutil.copytree(SAMPLES / "recording-v1", tmp_path / "recording")
    files = [path for path in recording.rglob("*") if path.is_file()]
    assert len(files) > 10
    for path in files:
        assert run("report --html in -o", path).tags == ["output-exists"]
        assert run("report --html --force recording -o", path).tags == ["output-is-input"]


@pytest.mark.parametrize("command", [*READERS, SCHEMA])
def test_a_script_rewrites_its_own_output(run, tmp_path, command):
    (tmp_path / "out").touch()
    assert [run(command, "out").status for _ in range(2)] == [0, 0]
    assert run(command, "/dev/null").status == 0


def test_an_export_replaces_rows_for_the_first_tables_of_clickhouse(run, tmp_path):
    opening = b"\x4c\x51\x04dom0" + bytes(range(1, 9))
    rows = [opening + serial.to_bytes(8, "little") + bytes(40) for serial in range(2)]
    (tmp_path / "out").write_bytes(b"".join(rows))
    assert run("export --clickhouse in -o out").status == 0
    # The head of a tar may look like one row.
    (tmp_path / "out").write_bytes(b"ab/" + b"c" * 47 + bytes(462) + PLAIN)
    assert run("export --clickhouse in -o out").tags == ["output-exists"]


def test_a_report_is_rewritten_beside_the_captures_that_it_reads(tmp_path):
    shutil.copy(SAMPLE, tmp_path)
    for _ in range(2):
        assert xentrail("report", "--html", "-o", tmp_path / "r.html", tmp_path).status == 0


@pytest.mark.parametrize("command", [*READERS, SAVERS[0]])
def test_not_even_force_replaces_an_input(run, tmp_path, command):
    run(command, "/dev/null")
    before = (tmp_path / "in").read_bytes()
    (tmp_path / "soft").symlink_to("in")
    (tmp_path / "hard").hardlink_to(tmp_path / "in")
    for name in "in", f"../{tmp_path.name}/./in", "soft", "hard":
        assert run(command, name, "--force").tags[-1] == "output-is-input"
    with open(tmp_path / "in", "ab") as appended:
        assert run(command, "-", stdout=appended).tags[-1] == "output-is-input"
    assert (tmp_path / "in").read_bytes() == before


def test_descriptions_symbols_and_a_recorder_s_memory_are_inputs(run, tmp_path):
    shutil.copy(SAMPLES / "descriptions-v1.xml", tmp_path / "text")
    for option in "--events=text", "--symbols=text", "--symbols=0=text":
        assert run("report --html --force in -o text", option).tags == ["output-is-input"]
    assert run(SAVERS[1], "--force", "ring/xentrail-flight-1").tags[-1] == "output-is-input"


def test_nothing_is_printed_onto_the_end_of_an_input(run, tmp_path):
    run("info in")
    (tmp_path / "defs").write_text("0 %(event)x\n")
    for command in "dump in", "info in", "why in", "format defs in":
        with open(tmp_path / "in", "ab") as appended:
            assert run(command, stdout=appended).tags == ["output-is-input"]


@pytest.mark.parametrize("command", [READERS[0], READERS[1], *SAVERS])
def test_not_even_force_takes_the_file_of_a_running_recorder(run, tmp_path, command):
    with open(tmp_path / "flight", "wb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert run(command, "flight", "--force").tags[-1] == "output-in-use"


@pytest.mark.parametrize("command", SAVERS)
def test_a_disk_without_room_leaves_the_old_file(run, tmp_path, command):
    (tmp_path / "old").write_bytes(PLAIN)
    assert run(command, "old", "--force", "-r", "1000000G").tags[-1] == "disk-reserve"
    assert [path.read_bytes() for path in tmp_path.glob("old*")] == [PLAIN]


def test_a_write_that_fails_half_way_leaves_the_old_file_and_names_the_new(run, tmp_path):
    (tmp_path / "old").write_bytes(PLAIN)
    limit = len(run(SAVERS[1], "-").raw_out) // 2
    shutil.rmtree(tmp_path / "ring")
    failed = run(SAVERS[1], "old", "--force",
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert (failed.status, (tmp_path / "old").read_bytes()) == (1, PLAIN)
    partial, = tmp_path.glob("old?*")
    assert f"old is unchanged, and {partial.name} has" in failed.err
    assert xentrail("info", "--json", partial).json["records"] > 0
