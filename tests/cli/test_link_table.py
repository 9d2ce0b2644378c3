"""The table of links is only a cache, and spares a question most of the trace."""

import resource
import shutil
import subprocess

import pytest
from chatter import count_bytes, measure_bytes_read, write_chatter

from pools import member, sounding, write_logbook
from programs import BUILD, xentrail
from recordings import MS, SECOND, US
from traffic import Talker, tcp, write_traffic

QUESTIONS = (
    ["explain"],
    ["explain", "--message"],
    ["explain", "--message", "--from", "1ms", "--to", "2ms"],
    ["explain", "--event", "db@0.000005120"],
    ["explain", "--process", "db:postgres"],
    ["sender", "--process", "100", "--at", "3ms"],
    ["sender", "--follow", "--process", "nginx", "--at", "3ms"],
    ["sender", "--follow", "--process", "nginx"],
)


@pytest.fixture
def tables(index_folder):
    return index_folder.with_name("links")


@pytest.fixture
def out(tmp_path):
    """It is just large enough for the cache."""
    return write_chatter(BUILD, tmp_path / "out", "lasting", 20_000)


def ask(*words, **settings):
    run = xentrail(*words, "--json", **settings)
    assert (run.status, run.err) == (0, "")
    return run.json


@pytest.mark.parametrize("question", QUESTIONS, ids=" ".join)
def test_no_answer_depends_on_the_cache(out, tables, question):
    right = ask(*question, "--no-index", out)
    assert not tables.exists()
    assert ask(*question, out) == right
    [table] = tables.iterdir()
    assert table.stat().st_mode & 0o077 == 0
    saved, written = table.read_bytes(), table.stat().st_mtime_ns
    assert ask(*question, out) == right
    assert table.stat().st_mtime_ns == written

    header, directory = 408, int.from_bytes(saved[16:24], "little")
    for damaged in (saved[:header] + b"\x81" * (directory - header) + saved[directory:],
                    saved[:-9] + b"\xff" * 9, saved[:len(saved) // 2],
                    bytes(header) + saved[header:]):
        table.write_bytes(damaged)
        assert ask(*question, out) == right
        assert table.read_bytes() == saved


def test_a_cache_that_cannot_be_written_is_passed_over(out, tables):
    def allow_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert ask("flows", out, preexec_fn=allow_small_files) == ask("flows", "--no-index", out)
    assert not list(tables.iterdir())
    tables.rmdir()
    tables.touch()
    assert ask("explain", out) == ask("explain", "--no-index", out)


def test_with_no_space_on_any_disk_the_table_is_in_memory(tmp_path, monkeypatch):
    out = write_chatter(BUILD, tmp_path / "out", "lasting", 80_000)
    right = ask("explain", out)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "none"))
    assert count_bytes(out) > 16 * 2**20 and ask("explain", "--no-index", out) == right


def test_a_host_whose_measured_rate_has_changed_gets_a_new_table(tmp_path, tables):
    """Its start, its bound and the trace's end all stay as they were."""
    web, db = Talker("web", 1), Talker("db", 2)
    client, server = tcp(web, db)
    for time in range(MS, 801 * MS, 40 * US):
        client.send(time)
        server.receive(time + 20 * US)
    web.note(900 * MS, "end")
    write_traffic(tmp_path / "alpha/recording", web, host="alpha")
    write_traffic(tmp_path / "beta/recording", db, host="beta")
    first, answers = MS + 20 * US, []
    for slow in 0, 100 * US:
        beta = member("beta") | {"soundings": [sounding(first, first),
                                               sounding(first + SECOND - slow, first + SECOND)]}
        write_logbook(tmp_path, member("alpha"), beta, output="recording")
        answers += [xentrail("receiver", "--event", "web@0.4", *options, tmp_path).out
                    for options in ([], ["--no-index"])]
    assert answers[0] == answers[1] != answers[2] == answers[3]
    assert len(list(tables.iterdir())) == 2


def test_a_recording_that_has_changed_gets_a_new_table(out, tables):
    before = ask("explain", "--process", "nginx", out)
    shutil.rmtree(out)
    write_chatter(BUILD, out, "lasting", 21_000)
    after = ask("explain", "--process", "nginx", "--no-index", out)
    assert ask("explain", "--process", "nginx", out) == after != before


def test_small_and_packed_recordings_leave_no_table(tmp_path, out, tables):
    subprocess.run(["tar", "-C", tmp_path, "-cf", tmp_path / "out.tar", "out"], check=True)
    ask("explain", tmp_path / "out.tar")
    ask("explain", write_chatter(BUILD, tmp_path / "small", "lasting", 1000))
    assert not tables.exists()


def test_after_flows_a_question_reads_under_a_twentieth(tmp_path):
    out = write_chatter(BUILD, tmp_path / "out", "lasting", 700_000)
    ask("flows", out)
    for question in QUESTIONS:
        read = measure_bytes_read([BUILD / "xentrail", *question, out])
        assert read < count_bytes(out) / 20, question
    shutil.rmtree(out)
