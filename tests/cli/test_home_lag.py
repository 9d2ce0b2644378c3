"""Home, with a followed flight recorder whose channel is slower than its events."""

import signal
import subprocess
import time

import pytest
from programs import BUILD, need_xen, xentrail
from scripted_agent import FOLLOW, FRESH, NEWEST, PULLED, Agent, message, packet


def numbers(path):
    events = xentrail("dump", "--json", path).json_lines
    return [event["fields"]["n"] for event in events if event["event"] != "lost"]


def take_snapshot(guests, tmp_path):
    need_xen()
    words = "record -v --home home --on web -p kprobe:f -M 1M --follow -r 0 -T 50 out"
    with subprocess.Popen([BUILD / "fake-xentrail", *words.split()], env=guests.env, cwd=tmp_path,
                          stderr=subprocess.PIPE, text=True) as home:
        assert any("web: has started" in line for line in home.stderr)
        home.send_signal(signal.SIGUSR1)
        assert any("[snapshot]" in line for line in home.stderr)
        home.terminate()
        home.communicate()
    return tmp_path / "out.snap1"


def test_the_newest_packets_are_in_a_snapshot_and_hide_nothing_from_a_later_pull(guests, tmp_path):
    def lag_and_die(agent, usual):
        sent = (FRESH, 0), (NEWEST, 1), (FRESH, 1), (NEWEST, 9), (FRESH, 2), (NEWEST, 19)
        del agent.answers[agent.kinds()[-1]]
        return [*(message(kind, agent.packets[serial]) for kind, serial in sent), None]

    web = guests.add("web", Agent(PULL=lag_and_die))
    snapshot = take_snapshot(guests, tmp_path)
    assert dict(web.heard)[FOLLOW] == {"wants_newest": "1"}
    assert numbers(snapshot) == [*range(30), *range(90, 100), *range(190, 200)]
    run, = xentrail("info", "--json", snapshot).json["nodes"]
    assert (run["lost"], run["gaps"]) == (150, 1)

    subprocess.run([BUILD / "fake-xentrail", *"pull -r 0 out".split()], env=guests.env,
                   cwd=tmp_path, check=True)
    assert numbers(tmp_path / "out") == list(range(200))


@pytest.mark.parametrize("kind, ending", [(FRESH, "snapshot"), (NEWEST, "silent")])
def test_a_snapshot_waits_behind_a_backlog_and_for_nothing_else(guests, tmp_path, kind, ending):
    def send_slowly(agent, usual):
        del agent.answers[agent.kinds()[-1]]
        for serial in range(14):
            time.sleep(0.5)
            yield message(kind, packet(serial, time.monotonic_ns(), 2500))
        yield message(PULLED, next=14)

    guests.add("web", Agent(PULL=send_slowly))
    run, = xentrail("info", "--json", take_snapshot(guests, tmp_path)).json["nodes"]
    assert run["ending"] == ending
