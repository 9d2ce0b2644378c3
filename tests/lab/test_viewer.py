"""Chromium on the viewer of a dom0 at the end of an ssh tunnel."""

import contextlib
import json
import signal
import socket
import subprocess
import urllib.request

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
@pytest.mark.long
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


def call(address, route):
    with urllib.request.urlopen(f"{address}api/{route}", b"", timeout=60) as reply:
        return json.load(reply)["answer"]


@contextlib.contextmanager
def viewing_through_ssh(host, *options, first=""):
    """As the manual has it. It gives the address, and then presses Ctrl-C."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = f"cd /tmp; echo $$ >pid; {first}exec xentrail view --listen 8080 --control"
    with subprocess.Popen(["ssh", "-F", host.sshd.config, *options, "-L", f"{port}:127.0.0.1:8080",
                           "alpha", command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                          text=True) as ssh:
        try:
            yield ssh.stdout.readline().strip().replace(":8080/", f":{port}/")
        finally:
            ssh.send_signal(signal.SIGINT)


def ends_within(host, seconds):
    """If it does not, it is stopped."""
    wait = f"for n in $(seq {seconds}); do [ -e /proc/$pid/exe ] || exit 0; sleep 1; done"
    return "stayed" not in host.run(f"pid=$(cat pid); {wait}; echo stayed; kill $pid; {wait}").out


@pytest.mark.boot("ssh")
@pytest.mark.parametrize("master", ["no", "auto"])
def test_the_viewer_ends_with_its_ssh_connection_and_saves_its_sessions(host, tmp_path, master):
    with viewing_through_ssh(host, f"-oControlMaster={master}", f"-oControlPath={tmp_path}/m",
                             "-oControlPersist=5") as address:
        host.run("until [ -S /run/xentrail/home ]; do usleep 100000; done")
        call(address, "start?name=kept&evt-mask=sched")
    assert ends_within(host, 20)
    assert list_sessions(host) == [] and host.info("kept")["ending"] == "complete"
    host.assert_at_rest()


@pytest.mark.boot("ssh")
def test_under_nohup_the_viewer_outlives_its_ssh_connection(host):
    """The lab's busybox lacks nohup, which does no more than this where there is no terminal."""
    with viewing_through_ssh(host, first="trap '' HUP; ") as address:
        assert address
    assert not ends_within(host, 2)
