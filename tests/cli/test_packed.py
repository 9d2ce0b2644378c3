"""Captures, recordings and pools as people send them: compressed, or in an archive."""

import bz2
import gzip
import io
import lzma
import os
import random
import shutil
import signal
import subprocess
import tarfile
import time
import zipfile

import pytest
from programs import BUILD, ENDED, SAMPLES, Run, compressed, described, xentrail
from stream import record, window

RECORDING = SAMPLES / "recording-v1"
DICE = random.Random(20)
WINDOWS = [window(cpu % 2, *(record(0x2800E, 1000 * cpu + i + 1, DICE.getrandbits(32), i)
                             for i in range(1000))) for cpu in range(30)]
CAPTURE = described(name="alpha") + b"".join(WINDOWS) + ENDED


def piped(command, data):
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


def tar(files, mode="w"):
    """A value is a file's bytes, or the type and the target of a link."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (entry.type, entry.linkname), data = data, b""
            entry.size, entry.mode = len(data), 0o6777
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def files_of(folder, top=""):
    return {f"{top}{path.relative_to(folder)}": path.read_bytes()
            for path in sorted(folder.rglob("*")) if path.is_file()}


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


def with_another_value(stored):
    """A bit changes in the last word of a window, which leaves the capture sound."""
    return flipped(stored, stored.index(WINDOWS[0]) + len(WINDOWS[0]) - 1)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test ends with it empty."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def read(tmp_path):
    def run(data, *command):
        (tmp_path / "sent").write_bytes(data)
        done = xentrail(*command or ("info", "--json"), "sent")
        assert "scratch/" not in done.err and b"scratch/" not in done.raw_out
        return done
    return run


PACKINGS = {
    "gzip": gzip.compress,
    "gzip twice over": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "gzip, padded": lambda data: gzip.compress(data) + bytes(700),
    "bzip2": bz2.compress,
    "pbzip2": lambda data: bz2.compress(data[:999]) + bz2.compress(data[999:]) + bytes(9),
    "xz": lzma.compress,
    "zstd --long": lambda data: piped("zstd --long=31", data),
    "zstd, then gzip": lambda data: gzip.compress(compressed(data)),
    "gzip, then xz": lambda data: lzma.compress(gzip.compress(data)),
    "tar": lambda data: tar({"t": data}),
    "tar.gz, from ./": lambda data: tar({"./case/t": data}, "w:gz"),
    "tar.zst --long": lambda data: piped("zstd --long=31", tar({"t": data})),
    "bzip2 in a tar": lambda data: tar({"var/log/t.bz2": bz2.compress(data)}),
    "zip": lambda data: zipped({"t": data}),
    "zip from a pipe": lambda data: piped("zip -q - -", data),
    "zip of macOS": lambda data: zipped({"c/tracé": data, "c/.DS_Store": b"\0\1", "c/._t": data,
                                         "__MACOSX/c/._tracé": b"\0\5\x16\7"}),
    "tar.xz in a zip": lambda data: zipped({"a.txz": tar({"t": data}, "w:xz")}, zipfile.ZIP_STORED),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_packed_capture_reads_like_the_plain_one(read, tmp_path, packing):
    data = PACKINGS[packing](CAPTURE)
    (tmp_path / "defs").write_text("0x2800e %(cpu)d %(tsc)d %(1)x\n")
    for command in (["info", "--json"], ["dump"], ["format", "defs"]):
        plain = read(CAPTURE, *command)
        for run in (read(data, *command), xentrail(*command, "-", input=data)):
            assert (run.status, run.tags, run.out) == (0, plain.tags, plain.out)
    assert Run("xentrace_format", "defs", input=data).out == plain.out != ""


@pytest.mark.parametrize("pack, top", [
    (tar, ""), (tar, "./"), (lambda files: tar(files, "w:bz2"), "/home/me/rec/"), (zipped, "rec/"),
    (zipped, "../rec/"), (lambda files: zipped({name.replace("/", "\\"): data
                                                for name, data in files.items()}), "rec/")])
@pytest.mark.parametrize("sample", ["recording-v1", "pool-v1"])
def test_a_packed_folder_reads_like_the_plain_one(read, pack, top, sample):
    data = pack(files_of(SAMPLES / sample, top))
    plain = xentrail("dump", "--json", SAMPLES / sample)
    for run in (read(data, "dump", "--json"), xentrail("dump", "--json", "-", input=data)):
        assert (run.status, run.tags, run.out) == (0, plain.tags, plain.out)


@pytest.mark.parametrize("command", ["why --json", "report runstate", "flows", "export --perfetto"])
def test_every_reading_command_takes_an_archive(read, command):
    plain = xentrail(*command.split(), RECORDING)
    run = read(tar(files_of(RECORDING, "rec/"), "w:gz"), *command.split())
    assert (run.status, run.tags, run.raw_out) == (plain.status, plain.tags, plain.raw_out)
    assert run.raw_out or "no-sockets" in run.tags


def test_what_is_in_an_archive_is_named_by_it(read):
    data = tar(files_of(RECORDING, "rec/"))
    assert read(data).json["nodes"][0]["folder"] == "sent/rec/nodes/db"
    assert "Recording stdin/rec\n" in xentrail("info", "-", input=data).out
    assert "sent/rec/xen.trace" in read(data, "info").out


@pytest.mark.parametrize("top, node", [("ust/", "ust"), ("", "sent")])
def test_ctf_in_an_archive_has_its_folders_name(read, top, node):
    events = read(tar(files_of(SAMPLES / "lttng-ust", top)), "dump", "--json").json_lines
    assert {event["node"] for event in events} == {node}
    assert len(events) == len(xentrail("dump", "--json", SAMPLES / "lttng-ust").json_lines)


def test_parts_are_merged_and_other_files_left_out(read):
    head = described(name="alpha")
    run = read(tar({"README": b"See the ticket.\n" * 99, "a/t.0002": head + b"".join(WINDOWS[9:]),
                    "a/t.0001.gz": gzip.compress(head + b"".join(WINDOWS[:9]))}))
    assert run.json["records"] == 30_000
    assert "sent/README is not a trace, and is left out [passed-over]" in run.err


def test_a_capture_beside_a_recording_is_read_too(read):
    run = read(zipped({**files_of(RECORDING, "rec/"), "t": CAPTURE, "notes.txt": b"slow at 9"}))
    assert [each["file"] for each in run.json["captures"]] == ["sent/t", "sent/rec/xen.trace"]


def test_an_archive_with_no_capture_is_refused_in_few_lines(read):
    run = read(tar({f"logs/{number}": b"text" for number in range(300)}))
    assert (run.status, run.tags) == (1, ["passed-over"] * 11 + ["not-a-trace"])
    assert "the archive sent has no capture" in run.err


def test_an_archive_in_a_plain_folder_is_not_taken_for_a_damaged_capture(tmp_path):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/t").write_bytes(CAPTURE)
    (tmp_path / "case/t.tar").write_bytes(tar({"t": CAPTURE}))
    run = xentrail("info", "--json", "case")
    assert run.json["lost_records_exact"] and "case/t.tar is an archive" in run.err


def test_a_capture_whose_start_is_zeroed_is_not_taken_for_an_empty_tar(read):
    run = read(bytes(4096) + CAPTURE[4096:])
    assert run.json["records"] == 29_000 and "damaged" in run.tags


def test_an_encrypted_zip_says_so(read):
    run = read(piped("zip -q -P secret - -", CAPTURE))
    assert (run.status, run.tags) == (1, ["encrypted"])


@pytest.mark.parametrize("packing", ["gzip", "bzip2", "xz", "tar", "tar.gz, from ./", "zip",
                                     "bzip2 in a tar", "tar.xz in a zip"])
def test_a_cut_or_damaged_file_never_passes_for_whole(read, packing):
    data = PACKINGS[packing](CAPTURE)
    whole = read(CAPTURE, "dump").out
    end = len(data.rstrip(b"\0"))
    spoilt = [data[:at] for at in (end // 2, end - 100, end - 1)]
    # Only a plain tar has no checksum over its files.
    spoilt += [flipped(data, DICE.randrange(600, end)) for _ in range(8 * (packing != "tar"))]
    for each in spoilt:
        run = read(each)
        if run.status == 0 and run.json["lost_records_exact"]:
            assert read(each, "dump").out == whole
        else:
            assert {"cut-short", "damaged"} & set(run.tags)


@pytest.mark.parametrize("packing", ["gzip", "xz", "tar", "tar.gz, from ./", "zip"])
def test_a_cut_file_gives_what_comes_before(read, packing):
    data = PACKINGS[packing](CAPTURE)
    run = read(data[:len(data) * 3 // 4])
    assert 15_000 < run.json["records"] < 30_000 and not run.json["lost_records_exact"]
    assert run.tags[0] == "cut-short" and "damaged" not in run.tags


@pytest.mark.parametrize("data", [
    with_another_value(gzip.compress(CAPTURE, 0)),
    with_another_value(gzip.compress(tar({"t": CAPTURE}), 0)),
    with_another_value(zipped({"t": CAPTURE}, zipfile.ZIP_STORED)),
    bz2.compress(CAPTURE) + flipped(bz2.compress(CAPTURE), 1),
    gzip.compress(CAPTURE) + flipped(gzip.compress(CAPTURE), 1),
    flipped(tar({"a": b"x", "b": b"y" * 3000, "t": CAPTURE}), 1030),
], ids=["gzip's sum", "tar.gz's sum", "zip's sum", "bzip2's next", "gzip's next", "tar's header"])
def test_damage_that_leaves_a_sound_capture_is_noticed(read, data):
    run = read(data)
    assert run.tags.count("damaged") == 1 and not run.json["lost_records_exact"]
    assert run.json["records"] == 30_000


def test_a_tar_that_is_cut_between_two_files_is_noticed(read):
    data = tar({"t.0001": CAPTURE, "t.0002": CAPTURE})
    run = read(data[:data.index(b"t.0002")])
    assert run.tags[0] == "cut-short" and not run.json["lost_records_exact"]


def test_tars_that_were_joined_are_read_to_the_end(read):
    assert read(tar({"notes": b"text"}) + tar({"t": CAPTURE})).json["records"] == 30_000


def test_paths_and_links_stay_in_the_scratch_folder(read, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").write_bytes(CAPTURE)
    run = read(tar({
        "../../../outside/a": b"x", f"{tmp_path}/outside/b": b"x",
        "door": (tarfile.SYMTYPE, f"{tmp_path}/outside"), "door/c": b"x", "door/kept": b"x",
        "hard": (tarfile.LNKTYPE, f"{tmp_path}/outside/kept"), "fifo": (tarfile.FIFOTYPE, ""),
        "t": described() + WINDOWS[0], "again": (tarfile.LNKTYPE, "t")}))
    assert run.json["records"] == 1000 and "door is a link" in run.err
    assert "cannot unpack hard" in run.err and "named-twice" in run.tags
    assert files_of(tmp_path / "outside") == {"kept": CAPTURE}


def test_a_file_that_is_larger_than_the_disk_is_refused_at_once(read):
    entry = tarfile.TarInfo("t")
    entry.size = 1 << 55
    run = read(entry.tobuf(tarfile.GNU_FORMAT) + CAPTURE)
    assert (run.status, run.tags) == (1, ["no-temporary"]) and "TMPDIR" in run.err


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: piped("zip -q - -", data),
                                  lambda data: tar({str(n): data[:99_000] for n in range(99)})])
def test_unpacking_stops_before_the_disk_is_full(tmp_path, pack):
    (tmp_path / "sent").write_bytes(pack(CAPTURE + bytes(8 << 20)))
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4M none "$TMPDIR" && '
         f'{{ {BUILD}/xentrail info sent; echo $?; ls "$TMPDIR"; }}'],
        capture_output=True, text=True, check=True)
    assert done.stdout == "1\n" and "would leave too little free" in done.stderr


def test_archives_and_compression_nest_only_so_deep(read):
    archive = squeezed = CAPTURE
    for _ in range(5):
        archive, squeezed = tar({"t": archive}), gzip.compress(squeezed, 1)
    assert read(archive).tags == ["passed-over", "not-a-trace"]
    assert read(squeezed).tags == ["limit"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_scratch_is_private_and_goes_however_we_end(tmp_path, scratch, ending):
    (tmp_path / "sent").write_bytes(tar({"case/t": CAPTURE}))
    with subprocess.Popen([BUILD / "xentrail", "dump", "sent"], stdout=subprocess.PIPE, umask=0,
                          start_new_session=True,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as dump:
        dump.stdout.readline()
        assert [path.stat().st_mode & 0o7777 for path in scratch.rglob("*")] == [
            0o700, 0o700, 0o700, 0o600]
        os.killpg(dump.pid, ending)
        assert dump.wait() == -ending
    deadline = time.monotonic() + 10
    while list(scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)


def test_a_slip_in_a_filter_does_not_wait_for_a_pipe_to_end():
    with subprocess.Popen([BUILD / "xentrail", "dump", "--filter", "cpu =", "-"],
                          stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as dump:
        os.write(dump.stdin.fileno(), described())
        assert dump.wait(30) == 2


def test_a_compressed_capture_reads_the_same_from_its_index(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    data = described() + b"".join(
        window(0, record(0x2800E, number + 1), record(0x1F002, None, *[0] * 7) * 2000)
        for number in range(280))
    frames = b"".join(compressed(data[at:at + 3_000_001]) for at in range(0, len(data), 3_000_001))
    for name, packed in (("gz", gzip.compress(data, 1)), ("zst", frames)):
        (tmp_path / name).write_bytes(packed)
        first, second = (xentrail("dump", "--from", "250cycles", name) for _ in range(2))
        assert first.out == second.out and len(first.out.splitlines()) == 30
    assert len(list((tmp_path / "cache/xentrail/index").iterdir())) == 2


@pytest.mark.parametrize("pack, is_loaded", [
    (bytes, False), (compressed, False), (gzip.compress, False), (bz2.compress, True)])
def test_libarchive_is_loaded_only_for_what_needs_it(read, monkeypatch, pack, is_loaded):
    monkeypatch.setenv("LD_DEBUG", "files")
    assert ("libarchive" in read(pack(CAPTURE)).err) == is_loaded


def test_without_libarchive_the_message_names_it(read, tmp_path, monkeypatch):
    (tmp_path / "libarchive.so.13").write_bytes(b"")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert read(lzma.compress(CAPTURE)).tags == ["no-libarchive", "not-a-trace"]
    assert read(b"junk" + CAPTURE).json["records"] == 30_000


@pytest.mark.parametrize("tool", ["gzip", "bzip2", "xz", "zstd -q --rm"])
@pytest.mark.parametrize("sample", ["recording-v1", "pool-v1"])
def test_a_capture_that_was_compressed_where_it_lay_is_found(tmp_path, sample, tool):
    shutil.copytree(SAMPLES / sample, "copy")
    subprocess.run([*tool.split(), *tmp_path.rglob("xen.trace")], check=True)
    run, plain = (xentrail("dump", "--json", path) for path in ("copy", SAMPLES / sample))
    assert (run.tags, run.out) == (plain.tags, plain.out)
