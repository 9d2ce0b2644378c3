"""`top`'s usage, and `--live` and `--trigger` at a home with no hypervisor and scripted agents."""

import shlex

import pytest
from fake_guests import Guests
from programs import Run, xentrail
from scripted_agent import FOLLOW, FRESH, Agent, message


def send_all_as_fresh(agent, usual):
    return [usual + b"".join(message(FRESH, packet) for packet in agent.packets)]


@pytest.fixture
def record(tmp_path):
    guests = Guests()
    agents = [guests.add(name, Agent(START=send_all_as_fresh)) for name in ("web", "db")]

    def run(options, **settings):
        line = f"record --home home --on all -p kprobe:f -r 0 --node-timeout 5s {options} out"
        return Run("fake-xentrail", *shlex.split(line), env=guests.env, cwd=tmp_path, **settings)

    run.agents = agents
    yield run
    guests.close()


def test_live_lines_are_those_of_dump(record, tmp_path):
    run = record("-T 20ms --live --json")
    assert run.status == 0 and all(FOLLOW in agent.kinds() for agent in record.agents), run.err

    def timeless(events):
        return sorted(repr([(key, None if key.startswith(("time", "tsc")) else value)
                            for key, value in event.items()]) for event in events)

    assert len(run.json_lines) == 400
    assert timeless(run.json_lines) == timeless(
        xentrail("dump", "--json", tmp_path / "out").json_lines)


def test_a_filter_chooses_what_is_printed_and_knows_domains_by_name(record, tmp_path):
    run = record("""-T 20ms --live --filter 'domain == "db"' --filter 'n < 2'""")
    assert [line.split()[-3:] for line in run.out.splitlines()] == [
        ["db", "kprobe.p0", "n=0"], ["db", "kprobe.p0", "n=1"]]
    assert len(xentrail("dump", tmp_path / "out").out.splitlines()) == 400


def test_a_bad_trigger_is_pointed_at_and_nothing_is_recorded(record, tmp_path):
    run = record("-M 1M --trigger 'event == \"kprobe.p9\"'")
    assert (run.status, run.tags) == (2, ["bad-filter"])
    assert "--trigger, at column 10" in run.err and "kprobe.p0" in run.err
    assert not (tmp_path / "out").exists()


def test_output_that_fails_costs_the_recording_nothing(record, tmp_path):
    with open("/dev/full", "wb") as full:
        run = record("-T 20ms --live", stdout=full)
    assert run.status == 0 and "400 of 400 events were not printed" in run.err
    assert len(xentrail("dump", tmp_path / "out").out.splitlines()) == 400


@pytest.mark.parametrize("options", ["-i 1ms", "-i soon", "-n 0", "--prometheus=", "x.trace"])
def test_top_refuses_wrong_usage(options):
    assert xentrail("top", *options.split()).status == 2
