"""Home's side of the protocol, against agents that do well and agents that do not."""

import itertools
import json
import shlex
import signal
import subprocess
import time

import pytest
from programs import BUILD, Run, need_xen, xentrail
from scripted_agent import (AGREED, BYE, CLASS, DONE, FAILED, FRESH, HELLO, LIMIT, NAME, NEWEST,
                            NOTE, PACKET, PONG, PROBE, PULL, PULLED, REFUSED, START, STOPPED,
                            STORED, WELCOME, Agent, message, packet)


@pytest.fixture
def home(guests, tmp_path):
    return lambda line: Run("fake-xentrail", *shlex.split(line), env=guests.env, cwd=tmp_path)


@pytest.fixture
def record(home):
    return lambda line="", on="all": home(
        f"record --home home --on {on} -p kprobe:f -T 20ms -r 0 --node-timeout 5s {line} out")


def facts(tmp_path, folder):
    return json.loads((tmp_path / "out/nodes" / folder / "xentrail/node.json").read_text())


def numbers(tmp_path, node):
    events = xentrail("dump", "--json", tmp_path / "out").json_lines
    return [event["fields"]["n"] for event in events
            if event["node"] == node and "n" in event["fields"]]


def test_the_steps_come_in_order_and_the_data_is_private(guests, record, tmp_path):
    web = guests.add("web", Agent())
    run = record("-v --max-data 2M")
    assert run.status == 0, run.err
    assert [line.split()[2] for line in run.err.splitlines() if " step " in line] == [
        f"{step}:" for step in range(1, 8)]
    assert "asked for 2 MiB, and agreed on 1 MiB" in run.err
    assert web.kinds()[-3:] == [PULL, STORED, BYE]
    assert numbers(tmp_path, "web") == list(range(200))
    assert all(path.stat().st_mode & 0o077 == 0 for path in (tmp_path / "out").rglob("*"))
    lines = subprocess.run(["babeltrace2", tmp_path / "out/nodes/web"], capture_output=True,
                           text=True, check=True).stdout.splitlines()
    assert len(lines) == 200 and "kprobe.p0" in lines[-1] and "n = 199" in lines[-1]


def test_the_manifest_lists_what_was_recorded(guests, record, tmp_path):
    for name in ("web", "db"):
        guests.add(name, Agent())
    assert record().status == 0
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["runs"] == {name: facts(tmp_path, name)["started_tsc"]
                                for name in ("web", "db")}
    assert manifest["capture"] is None
    assert manifest["pulled"]["web"]["ended_tsc"] == facts(tmp_path, "web")["ended_tsc"]
    assert xentrail("info", "--json", tmp_path / "out").json["is_complete"]
    assert listed_bytes(tmp_path) == (tmp_path / "out/nodes/web/stream-0").stat().st_size


def listed_bytes(tmp_path):
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    return manifest["pulled"]["web"]["streams"]["stream-0"]["bytes"]


def test_one_refusal_rolls_all_back(guests, record, tmp_path):
    agents = [guests.add(name, Agent()) for name in ("web", "db")]
    run = record("-p db:kprobe:nothing")
    assert (run.status, run.tags) == (1, ["probe-no-symbol"])
    assert 'db: kprobe:nothing: no symbol "nothing"' in run.err
    for agent in agents:
        assert START not in agent.kinds() and (PROBE not in agent.kinds() or BYE in agent.kinds())
    assert not (tmp_path / "out").exists()


def test_best_effort_goes_on_and_records_what_it_left_out(guests, record, tmp_path):
    guests.add("web", Agent())
    guests.add("bare")
    run = record("--best-effort -p kprobe:nothing", on="web,bare,wbe")
    assert (run.status, run.tags) == (0, ["no-such-domain", "no-agent", "probe-no-symbol"])
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert [one["node"] for one in manifest["left_out"]] == ["wbe", "bare", "web"]
    assert len(numbers(tmp_path, "web")) == 200


def flood(*pieces):
    return lambda agent, usual: itertools.chain([usual], itertools.cycle(pieces))


def oversupply(agent, usual):
    return (message(PACKET, packet(serial, 100_000 * serial, 3000)) for serial in itertools.count())


EARLY_FAULTS = {
    "garbage": ({"HELLO": b"\xff" * 64}, "bad-message"),
    "oversized": ({"HELLO": b"\xff\xff\xff\x7f\x04\0\1\0"}, "bad-message"),
    "unended": ({"HELLO": message(WELCOME, b"kernel=k")}, "bad-message"),
    "version": ({"HELLO": message(WELCOME, version=2)}, "protocol"),
    "refusal of a later version": (
        {"HELLO": message(FAILED, version=9, tag="protocol", text="too old")}, "protocol"),
    "no clock": ({"HELLO": message(WELCOME)}, "bad-message"),
    "hang-up": ({"PROBE": None}, "agent-died"),
    "name with markup": ({"PROBE": message(CLASS, id=0, name='a"/><x', fields="")}, "bad-class"),
    "field twice": ({"PROBE": message(CLASS, id=0, name="a", fields="n:u8 N:u8")}, "bad-class"),
    "greed": ({"LIMIT": message(AGREED, max_bytes=1 << 40)}, "bad-message"),
    "escape in a tag": ({"HELLO": message(FAILED, tag="\x1b[2J", text="\x1b[2J")}, "agent"),
}
LATE_FAULTS = {
    "flood of notes": ({"STOP": flood(message(NOTE, tag="x", text="\x1b[2J"))}, "flood"),
    "flood of times": ({"STOP": flood(message(PONG, time="1"))}, "bad-message"),
    "flood of packets": ({"PULL": oversupply}, "flood"),
    "one packet for ever": (
        {"PULL": lambda *_: itertools.repeat(message(PACKET, packet(0, 0, 3000)))}, "flood"),
    "unasked newest": ({"STOP": message(NEWEST, packet(0, 0))}, "bad-message"),
    "unasked packet": ({"STOP": message(FRESH, packet(0, 0))}, "bad-message"),
    "false length": ({"PULL": message(PACKET, packet(0, 0) + b"x")}, "bad-message"),
    "no such stream": ({"PULL": message(PACKET, packet(0, 0, stream=1 << 30))}, "bad-packet"),
    "time going back": (
        {"PULL": message(PACKET, packet(0, 900)) + message(PACKET, packet(1, 5))}, "bad-packet"),
}


@pytest.mark.parametrize("fault", EARLY_FAULTS | LATE_FAULTS)
def test_a_misbehaving_agent_harms_nobody_else(guests, record, tmp_path, fault):
    answers, tag = (EARLY_FAULTS | LATE_FAULTS)[fault]
    guests.add("evil", Agent(**answers))
    guests.add("web", Agent())
    run = record("--best-effort" if fault in EARLY_FAULTS else "")
    assert run.status == (fault in LATE_FAULTS) == ("incomplete" in run.tags)
    assert tag in run.tags and len(run.tags) < 12 and "\x1b" not in run.err
    assert numbers(tmp_path, "web") == list(range(200))
    assert sum(path.stat().st_size for path in (tmp_path / "out").rglob("*")) < 2 << 20
    if fault in LATE_FAULTS:
        assert facts(tmp_path, "evil")["ending"] == "misbehaved"


@pytest.mark.parametrize("request_name, option, status, tags", [
    ("HELLO", "", 1, "silent"),
    ("STOP", "", 1, "silent incomplete not-pulled"),
    ("PULL", "", 1, "silent incomplete not-pulled"),
    ("PULL", "--best-effort", 0, "silent incomplete not-pulled"),
    ("BYE", "", 0, "probes-remain"),
])
def test_silence_hangs_nothing_and_never_passes_for_a_quiet_run(
        guests, record, request_name, option, status, tags):
    guests.add("mute", Agent(**{request_name: b""}))
    run = record(f"--node-timeout 1s {option}")
    assert (run.status, [tag for tag in run.tags if tag != "waiting"]) == (status, tags.split())


def test_an_agent_is_not_said_to_be_back_before_it_answers(guests, record):
    def greet_once(agent, usual):
        return [usual] if agent.kinds().count(HELLO) == 1 else [None]

    guests.add("web", Agent(HELLO=greet_once, START=lambda agent, usual: [usual, None]))
    run = record("--best-effort -T 2")
    assert "its earlier run is missing" in run.err and "node-back" not in run.tags


def test_a_name_cannot_leave_the_folder_or_control_the_terminal(guests, record, home, tmp_path):
    for name in ("../../up", "..", "a\x1b[2J\nb", "a_[2J_b"):
        guests.add(name, Agent())
    run = record("-v")
    assert run.status == 0 and "\x1b" not in run.err + home("nodes").out
    assert sorted(path.name for path in (tmp_path / "out/nodes").iterdir()) == [
        "_.", "_._.._up", "a__2J_b", "a__2J_b~2"]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_broken_pull_resumes_and_nothing_is_deleted_before(guests, record, home, tmp_path):
    web = guests.add("web", Agent(PULL=lambda agent, usual: [usual[:len(usual) // 2 + 30], None]))
    assert record().tags == ["agent-died", "incomplete", "not-pulled"]
    assert BYE not in web.kinds() and numbers(tmp_path, "web") == list(range(100))
    with open(tmp_path / "out/nodes/web/stream-0", "ab") as stream:
        stream.write(web.packets[10][:100])

    web.answers.clear()
    assert home("pull -r 0 out").status == 0
    assert len({pairs["run"] for kind, pairs in web.heard if kind == HELLO}) == 1
    assert web.heard[-3:] == [(PULL, {"from": "10"}), (STORED, {"next": "20"}), (BYE, {})]
    assert numbers(tmp_path, "web") == list(range(200)) and facts(tmp_path, "web")["is_pulled"]
    assert listed_bytes(tmp_path) == sum(map(len, web.packets))
    assert "already" in home("pull out").err


def test_an_agent_that_keeps_dying_is_resumed_and_called_again_up_to_a_limit(
        guests, record, tmp_path):
    def die_after_start(agent, usual):
        return [usual, None]

    web = guests.add("web", Agent(START=die_after_start))
    run = record("--best-effort --max-data 70K -T 5")
    assert run.tags == ["agent-died", "node-back"] * 2 + ["limit"] + ["incomplete"] * 2
    assert web.kinds().count(START) == 2
    for folder in ("web", "web~2"):
        assert [facts(tmp_path, folder)[key] for key in ("ending", "is_pulled")] == [
            "agent-died", True]


def test_a_snapshot_marks_the_gap_of_a_run_before_the_present_one(guests, tmp_path):
    def die_once(agent, usual):
        return [usual, None] if agent.kinds().count(START) == 1 else [usual]

    need_xen()
    guests.add("web", Agent(START=die_once))
    words = "record -v --home home --on web -p kprobe:f -M 1M -r 0 -T 50 --best-effort out"
    with subprocess.Popen([BUILD / "fake-xentrail", *words.split()], env=guests.env, cwd=tmp_path,
                          stderr=subprocess.PIPE, text=True) as home:
        for said in "node-back", "web: has started":
            assert any(said in line for line in home.stderr)
        home.send_signal(signal.SIGUSR1)
        assert any("[snapshot]" in line for line in home.stderr)
        home.terminate()
        home.communicate()
    runs = xentrail("info", "--json", tmp_path / "out.snap1").json["nodes"]
    assert [(run["ending"], run["events"], run["gaps"]) for run in runs] == [
        ("agent-died", 0, 1), ("snapshot", 200, 0)]


def test_without_room_the_node_keeps_its_data(guests, record, home, tmp_path):
    web = guests.add("web", Agent())
    run = record("-r 1000000G")
    assert (run.status, run.tags) == (1, ["disk-full", "incomplete", "not-pulled"])
    assert STORED not in web.kinds() and BYE not in web.kinds()
    assert home("pull -r 0 out").status == 0 and len(numbers(tmp_path, "web")) == 200


def test_probes_go_to_their_own_nodes_once(guests, home, tmp_path):
    web, db = guests.add("web", Agent()), guests.add("db", Agent())
    (tmp_path / "probes").write_bytes(b"\xef\xbb\xbf# x\r\n\r\n\tdb:kprobe:b \r\nkprobe:both\r\n")
    run = home("record --home 1 --on 'web, 3' -p web:kprobe:a -p kprobe:both --probe-file probes "
               "-T 1ms -r 0 out")
    assert run.status == 0, run.err
    assert [[pairs["probe"] for kind, pairs in agent.heard if kind == PROBE]
            for agent in (web, db)] == [["kprobe:a", "kprobe:both"], ["kprobe:both", "kprobe:b"]]
    assert (LIMIT, {"max_bytes": str(256 << 20), "overwrites": "0", "keep_ns": "0"}) in db.heard


def test_nodes_and_probes_are_listed(guests, home):
    guests.add("web", Agent(LIST=message(NAME, probe="kprobe:\x1bf", fields="") + message(DONE)))
    guests.add("bare")
    assert [node["name"] for node in home("nodes --json").json] == ["web"]
    assert "no agent" in home("nodes --all").out
    assert home("probes web 'k*'").out == "kprobe:\\x1bf\n"
    assert home("probes bare").tags == ["no-agent"]
    assert 'did you mean "web"' in home("probes wbe").err


@pytest.mark.parametrize("line, status, tag", [
    ("--on web out", 2, "usage"),
    ("-p kprobe:f out", 2, "usage"),
    ("--on web -p kprobe:f", 2, "usage"),
    ("--on web, -p kprobe:f out", 2, "usage"),
    ("--on web -p kprobe:f --max-data 5 out", 2, "bad-number"),
    ("--on web -p kprobe:f --rotate-size 1M out", 2, "usage"),
    ("--best-effort out", 2, "usage"),
    ("--after 1s out", 2, "usage"),
    ("--filter x out", 2, "usage"),
    ("--on web -p kprobe:f out", 1, "not-dom0"),
    ("--on web -p kprobe:f --home web out", 1, "not-home"),
    ("--on web -p db:kprobe:f --home home out", 1, "no-such-node"),
    ("--on 'x*' -p kprobe:f --home home out", 1, "no-agent"),
    ("--on web -p kprobe:f --home home ..", 1, "not-empty"),
])
def test_a_wrong_line_touches_nothing(guests, home, tmp_path, line, status, tag):
    web = guests.add("web", Agent())
    run = home(f"record {line}")
    assert (run.status, run.tags, web.heard, list(tmp_path.iterdir())) == (status, [tag], [], [])


def test_an_unasked_end_of_a_pull_is_refused(guests, record):
    guests.add("web", Agent(STOP=message(PULLED)))
    assert record().tags == ["bad-message", "incomplete"]


def test_a_follower_cannot_pass_its_limit_by_repeating_a_serial(guests, record, tmp_path):
    guests.add("evil", Agent(START=lambda agent, usual: [
        usual + message(FRESH, agent.packets[0]) * 2]))
    assert record("--follow --best-effort").tags == ["flood", "incomplete"]
    assert numbers(tmp_path, "evil") == list(range(10))


def has_gap(tmp_path):
    return not xentrail("info", "--json", tmp_path / "out").json["lost_records_exact"]


def test_a_pull_that_lacks_its_last_packets_marks_the_gap(guests, record, tmp_path):
    guests.add("web", Agent(PULL=lambda agent, usual: [
        message(PACKET, agent.packets[0]), message(PULLED, next=20)]))
    run = record()
    assert run.tags == ["node-losses", "incomplete"] and "last 19 packets" in run.err
    assert numbers(tmp_path, "web") == list(range(10)) and has_gap(tmp_path)


def test_a_guest_that_crashes_between_stop_and_pull_leaves_a_gap(guests, record, home, tmp_path):
    web = guests.add("web", Agent(PULL=None, RESUME=message(STOPPED, time="1", was_cut=1)))
    assert record().tags == ["agent-died", "incomplete", "not-pulled"]
    del web.answers[PULL], web.packets[10:]
    assert home("pull -r 0 out").status == 0
    assert numbers(tmp_path, "web") == list(range(100)) and has_gap(tmp_path)


def test_data_that_a_node_has_deleted_is_not_promised(guests, record, home):
    guests.add("web", Agent(PULL=None, RESUME=message(REFUSED, tag="no-run", text="gone")))
    record()
    run = home("pull out")
    assert (run.status, run.tags) == (1, ["no-run"])


@pytest.mark.parametrize("limit, kept", [("1M", 20), ("64K", 7)])
def test_a_flight_recorder_keeps_what_arrived_from_a_guest_that_died(
        guests, record, tmp_path, limit, kept):
    def send_and_die(agent, usual):
        now = time.monotonic_ns()
        return [usual, *(message(FRESH, packet(n, now + 500 * n, 450)) for n in range(20)), None]

    guests.add("web", Agent(START=send_and_die))
    assert record(f"-M 1M --follow --best-effort --max-data {limit}").status == 0
    assert numbers(tmp_path, "web") == list(range(450 * (20 - kept), 450 * 20))
    run, = xentrail("info", "--json", tmp_path / "out").json["nodes"]
    assert (run["overwritten"], run["ending"]) == (450 * (20 - kept), "agent-died")


def test_a_packet_that_comes_again_earns_no_time(guests, record):
    def repeat(agent, usual):
        big = message(PACKET, packet(0, time.monotonic_ns(), 500))
        for _ in range(100):
            time.sleep(0.1)
            yield big
        yield message(PULLED, next=1)

    guests.add("web", Agent(PULL=repeat))
    assert record("--node-timeout 1s").tags[0] == "silent"


def test_a_guest_has_no_more_streams_than_vcpus(guests, record, tmp_path):
    guests.add("web", Agent(PULL=message(PACKET, packet(0, 1, stream=256))))
    assert record().tags == ["bad-message", "incomplete"]
    assert not list(tmp_path.glob("out/nodes/web/stream-*"))
