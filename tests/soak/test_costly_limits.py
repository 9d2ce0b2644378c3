"""The limits that take long to reach, with time and memory capped."""

import contextlib
import json
import resource
import subprocess

import pytest
from capped import MIB, capped, caps
from fake_guests import Guests
from programs import BUILD, described
from scripted_agent import Agent
from stream import BLOCKED, IDLE, RUNNABLE, RUNNING, change, record, window

CPUS = VCPUS = 4096
DOMAINS = 0x7FF0
NODES = 1024
FILE_BYTES = 16 * MIB
TURN_NS = 100

READERS = ["info", "dump", "report summary", "report runstate", "report latency", "report pcpu",
           "why 1", "export --perfetto", "export --csv --table runstates"]


@pytest.fixture(autouse=True)
def index_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def turn(start, cpu, domain, vcpu):
    return window(cpu, change(start, domain, vcpu, BLOCKED, RUNNABLE),
                  change(start + 10, IDLE, cpu, RUNNING, RUNNABLE),
                  change(start + 10, domain, vcpu, RUNNABLE, RUNNING),
                  change(start + 10 + TURN_NS, domain, vcpu, RUNNING, BLOCKED),
                  change(start + 10 + TURN_NS, IDLE, cpu, RUNNABLE, RUNNING))


# Each is a list of turns: the round, the CPU, the domain and the vCPU.
CROWDS = {
    "cpus-and-vcpus": [(round_, cpu, 1, cpu) for round_ in range(20) for cpu in range(CPUS)],
    "domain-ids": [(domain // 4, domain % 4, domain, 0) for domain in range(DOMAINS)],
}


@pytest.fixture(scope="module", params=CROWDS)
def crowd(request, tmp_path_factory):
    turns = CROWDS[request.param]
    path = tmp_path_factory.mktemp("crowd") / "t"
    path.write_bytes(described() + b"".join(turn(1000 * (1 + at), *who) for at, *who in turns))
    return path, turns


@pytest.mark.parametrize("command", READERS)
def test_every_reader_takes_the_largest_host(crowd, command):
    run = capped("xentrail", *command.split(), crowd[0], cpu_s=10, memory_mib=512)
    assert run.status == 0 and run.raw_out, run.err
    # Histograms of waits have a limit of their own, which only the many domains pass.
    has_histograms = command in ("report summary", "report latency")
    assert run.tags == ["limit"] * (has_histograms and crowd[1] is CROWDS["domain-ids"])


def test_each_vcpu_of_the_largest_host_has_its_time(crowd):
    path, turns = crowd
    rows = capped("xentrail", "report", "runstate", "--json", path,
                  cpu_s=10, memory_mib=512).json["vcpus"]
    vcpus = {(domain, vcpu) for _, _, domain, vcpu in turns}
    assert {(row["domain"], row["vcpu"]): row["running_ns"] for row in rows} == dict.fromkeys(
        vcpus, TURN_NS * len(turns) // len(vcpus))


def test_a_trace_past_32_bits_of_bytes_is_read_in_little_memory(tmp_path):
    turns, times = 20_000, 2600
    piece = tmp_path / "piece"
    piece.write_bytes(b"".join(turn(1000 * (1 + at // 4), at % 4, 1 + at % 4, 0)
                               for at in range(turns)))
    huge = tmp_path / "huge"
    try:
        with piece.open("rb") as source, huge.open("wb") as out:
            out.write(described())
            out.flush()
            subprocess.run([BUILD / "bench-repeat", str(times)], stdin=source, stdout=out,
                           check=True)
        assert huge.stat().st_size > 4096 * MIB

        def ask(*command):
            return json.loads(subprocess.check_output(
                [BUILD / "xentrail", *command, "--json", huge], preexec_fn=caps(120, 128)))

        assert ask("info")["records"] == 5 * turns * times
        assert [row["running_ns"] for row in ask("report", "runstate")["vcpus"]] == [
            TURN_NS * turns * times // 4] * 4
    finally:
        huge.unlink()


def fill(line, room):
    """As many lines as fit, numbered from 0, and how many those are."""
    count = room // len(line.format(0))
    return "".join(map(line.format, range(count))).ljust(room), count


@pytest.fixture
def crowded_xml(tmp_path):
    head, tail = '<events version="1">\n', "</events>\n"
    events, count = fill('<event name="e{0:06x}" id="0x1{0:06x}"><field name="a" type="u32"/>'
                         "</event>\n", FILE_BYTES - len(head + tail))
    (tmp_path / "e.xml").write_text(head + events + tail)
    return tmp_path / "e.xml", count


def test_a_description_of_16_mib_of_events(crowded_xml):
    path, count = crowded_xml
    event = capped("xentrail", "dump", "--json", "--events", path, "-", cpu_s=20, memory_mib=1024,
                   input=described() + window(0, record(0x1000000 + count - 1, 1, 7))).json
    assert (event["event"], event["fields"]) == (f"e{count - 1:06x}", {"a": 7})


@pytest.mark.parametrize("memory_mib", [48, 64, 96, 128])
def test_with_too_little_memory_for_it_the_error_says_so(crowded_xml, memory_mib):
    run = capped("xentrail-gen", "check", crowded_xml[0], cpu_s=20, memory_mib=memory_mib)
    assert run.status == 1 and "out of memory" in run.err, run.err


def test_a_defs_file_of_16_mib_of_rules(tmp_path):
    rules, count = fill("0x1{0:06x} e{0:06x} %(1)d\n", FILE_BYTES)
    (tmp_path / "defs").write_text(rules)
    run = capped("xentrace_format", tmp_path / "defs", cpu_s=20, memory_mib=1024,
                 input=window(0, record(0x1000000 + count - 1, 1, 7)))
    assert run.out == f"e{count - 1:06x} 7\n", run.err


@contextlib.contextmanager
def many_guests(count):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.closing(Guests()) as guests:
        yield guests.env, [guests.add(f"node{number}", Agent()) for number in range(count)]


def record_all(env, out, **cap):
    def as_from_a_shell():
        caps(**cap)()
        resource.setrlimit(resource.RLIMIT_NOFILE,
                           (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    # The agents are threads of this one Python, and so answer slowly.
    words = "record --home home --on all -p kprobe:f -T 1 -r 0 --node-timeout 120".split()
    return subprocess.run(
        [BUILD / "fake-xentrail", *words, out],
        env=env, preexec_fn=as_from_a_shell, capture_output=True, text=True, check=False,
        timeout=300)


def test_a_session_has_1024_nodes(tmp_path):
    with many_guests(NODES) as (env, _):
        done = record_all(env, tmp_path / "out", cpu_s=30, memory_mib=512)
    assert done.returncode == 0, done.stderr[-2000:]
    cap = {"cpu_s": 10, "memory_mib": 512}
    nodes = capped("xentrail", "info", "--json", tmp_path / "out", **cap).json["nodes"]
    assert [(node["events"], node["ending"]) for node in nodes] == [(200, "stopped")] * NODES
    assert capped("xentrail", "dump", tmp_path / "out", **cap).out.count("kprobe.p0") == 200 * NODES


def test_one_more_is_refused_before_any_is_called(tmp_path):
    with many_guests(NODES + 1) as (env, agents):
        done = record_all(env, tmp_path / "out", cpu_s=1, memory_mib=64)
    assert done.returncode == 1 and done.stderr.endswith("limit of 1024 nodes [limit]\n")
    assert not any(agent.heard for agent in agents) and not (tmp_path / "out").exists()
