"""Chromium on the viewer: a recording of real guests, and a dom0 at the end of an ssh tunnel."""

import contextlib
import json

import pytest
from browser import Browser, viewing
from host import read_events, read_json
from recordings import Recording, begin
from tiers import ask, serve

EVENTS = "#event-table"
PORT = 7100


@pytest.fixture
def page():
    with contextlib.closing(Browser()) as browser:
        yield browser
        assert browser.call("takeFaults") == []


def spell_time(event):
    return f"{event['time_ns'] // 10**9}.{event['time_ns'] % 10**9:09}"


@pytest.mark.boot("network")
def test_the_page_agrees_with_the_command_line(host, page):
    job = begin(host, "--on web,db --sockets --threads --process lab-tier")
    serve(host.guests["db"], PORT)
    ask(host.guests["web"], host.network.ipv4("db"), PORT, "-n 20")
    job.stop().checked()
    path = Recording(host).path
    chosen = 'event == "socket.receive" && node == "db"'

    with viewing(path) as address:
        page.open(address)
        summary = read_json(path, "report")
        assert page.text("#summary p") == summary["text"][0]
        worst = summary["worst_waits"][0]
        page.click("#summary tr.link >> nth=0")
        assert page.view()["range"] == (
            f"{worst['start_cycles']}-{worst['start_cycles'] + worst['duration_cycles']}")

        page.press("0")
        page.filter(chosen)
        receives = read_events(path, "--filter", chosen)
        assert [row[0] for row in page.rows(EVENTS)] == list(map(spell_time, receives))
        page.click(f"{EVENTS} tbody tr >> nth=9")
        page.press("f")
        start, end = page.span()
        while end - start > (int(receives[-1]["tsc"]) - int(receives[0]["tsc"])) / 2:
            page.press("w")
            start, end = page.span()
        nearer = read_events(path, "--filter", chosen, f"--from={start}cycles", f"--to={end}cycles")
        assert [row[0] for row in page.rows(EVENTS)] == list(map(spell_time, nearer))
        assert receives[9] in nearer and len(nearer) < len(receives)
        assert ["first", str(receives[9]["fields"]["first"])] in page.rows("#details")

        name = f"db@{spell_time(receives[9])}"
        sends = read_json(path, "sender", "--event", name)["steps"][0]["others"]
        page.click("text=Jump to sender")
        if len(sends) > 1:
            page.click("#outcome tr.link >> nth=0")
        page.wait_for(f'#details h3:text("socket.send at {spell_time(sends[0])}")')
        assert ["comm", "lab-tier"] in page.rows("#details")


def start_session(page, name, **fields):
    for key, value in {"name": name, **fields}.items():
        page.call("fill", f"#control [name={key}]", value)
    page.click("#control button.main")
    page.wait_for(f'#sessions tr:has-text("{name}") >> text=Stop')


def list_sessions(host):
    return json.loads(host.run("xentrail sessions --json").out)["sessions"]


@pytest.mark.boot("ssh")
def test_the_page_starts_and_stops_sessions_and_opens_the_result(host, page):
    viewer = host.start("mkdir made; xentrail view --control -o made")
    with host.sshd.tunnel_to(viewer.expect(r"http://\S+")[0]) as address:
        page.open(address, '#control label:has-text("web")')
        start_session(page, "flight", keep="5s")
        page.click('#sessions tr:has-text("flight") >> text=Snapshot')
        page.wait_for('#sessions td:text("flight-snapshot1")')

        page.click('#control label:has-text("web")')
        page.call("fill", '[aria-label="Find probes"]', "kprobe:ksys_syn*")
        page.click('button:text("Find probes")')
        page.click('.found button:text-is("kprobe:ksys_sync")')
        start_session(page, "syncs", keep="")
        assert [(session["name"], session["flight_recorder"], session["probes"])
                for session in sorted(list_sessions(host), key=lambda each: each["name"])] == [
                    ("flight", True, []), ("syncs", False, ["kprobe:ksys_sync"])]
        host.guests["web"].run("sync; sync")
        page.click('#sessions tr:has-text("syncs") >> text=Stop')
        page.call("click", '#sessions tr:has(td:text-is("syncs")) >> text=Open')
        page.wait_for('#trace-name:text("syncs")')
        page.wait_for("#lanes")
        page.filter('node == "web"')
        assert [row[3] for row in page.rows(EVENTS)] == 2 * ["kprobe.ksys_sync"]

    viewer.stop().checked()
    assert list_sessions(host) == [] and host.info("made/flight")["records"] > 0
    host.assert_at_rest()
