"""Chromium on the viewer of a dom0 at the end of an ssh tunnel."""

import contextlib
import json

import pytest
from browser import Browser

EVENTS = "#event-table"


@pytest.fixture
def page():
    with contextlib.closing(Browser()) as browser:
        yield browser
        assert browser.call("takeFaults") == []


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
