"""The viewer's server, as a script sees it; and `report --html`."""

import contextlib
import json
import signal
import socket
import subprocess
import time
from collections import Counter
from html.parser import HTMLParser
from urllib.parse import urlencode

import pytest
from crowd import make_crowd
from device_samples import slow_disk
from pools import member, write_logbook, write_part
from programs import BUILD, SAMPLES, described, need_xen, xentrail
from recordings import MS, START, SWITCH, Node, capture, turns, write_recording
from stream import item, loss, record, window
from view_client import Server, serving

STATES = {0: "running", 1: "runnable", 3: "offline"}
SMALL = SAMPLES / "capture-v1.trace.zst"


@pytest.fixture(scope="module")
def small():
    with serving(SMALL) as server:
        yield server


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "t"
    path.write_bytes(make_crowd(4, 450_000))
    assert path.stat().st_size > 16 << 20
    return path


def sum_shares(pixels):
    """In columns, by value."""
    sums = Counter()
    for pixel in pixels:
        for value, share in [*zip(pixel[:3], pixel[3:6]),
                             ("unknown", pixel[7]), ("lost", pixel[8])]:
            sums[value] += share / 255
    return sums


def test_samples_of_devices_are_tracks_that_keep_their_peaks(tmp_path):
    (tmp_path / "t").write_bytes(slow_disk())
    with serving(tmp_path / "t") as server:
        tracks = server.ask("outline")["tracks"]
        places = {track["name"]: place for place, track in enumerate(tracks)}
        place = places["xvda in flight"]
        assert (tracks[place]["domain"], tracks[place]["peak"]) == (1, 2)
        assert server.ask("samples", lanes=place, to=400 * MS, **{"from": 300 * MS})["tracks"] == [
            [[250 * MS, 510 * MS, 1, 1]]]
        assert server.ask("samples", lanes=place, count=2)["tracks"] == [
            [[0, 510 * MS, 2, 2], [1250 * MS, 1500 * MS, 1, 1]]]
        assert not server.reply("samples", lanes=len(tracks))["ok"]


def test_it_listens_on_loopback_behind_a_new_token(small):
    assert small.url.hostname == "127.0.0.1" and len(small.url.path) == 34
    with serving(SMALL) as other:
        assert other.url.path != small.url.path
        for path in "/", "/main.js", "/api/outline", other.url.path, small.url.path[:-2] + "/":
            reply = small.request("", whole_path=path)
            assert reply.status == 403 and "[bad-token]" in reply.text


@pytest.mark.parametrize("headers, status", [
    ({"Host": "localhost:9"}, 200),
    ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
    ({"Host": "rebound.example"}, 403),
    ({"Host": "localhost.example:80"}, 403),
    ({"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
    ({"Origin": "null"}, 403),
])
def test_host_and_origin_are_checked(small, headers, status):
    assert small.request("api/outline", **headers).status == status


def test_the_page_needs_nothing_from_elsewhere(small):
    page = small.request("")
    assert "default-src 'none'" in page.getheader("Content-Security-Policy")
    assert "<script" in page.text and "//" not in page.text


@pytest.mark.parametrize("path, status", [
    ("../../etc/passwd", 404), ("%2e%2e/Makefile", 404), ("plugins/../main.js", 404),
    ("api/report?name=/etc/passwd", 400), ("api/report?name=summary&symbols=/etc/passwd", 400),
    ("api/report?name=summary&events=/etc/passwd", 400), ("api/sender?event%3D+other=x", 400),
    ("api/picture?from=-1", 400), ("api/picture?lanes=1,x", 400), ("api/events?filter=a%00", 400),
    ("api/events?filter=" + 4096 * "x", 400), ("api/picture?lanes=" + 513 * "0,", 400),
    ("api/status?" + 65 * "a&", 400), ("api/picture?lanes=99", 422), ("api/picture?lanes=0,0", 422),
    ("api/why?domain=--events=/etc/passwd", 422), ("api/sessions", 403), ("api/nothing", 404),
])
def test_a_request_reaches_nothing_but_the_trace(small, path, status):
    reply = small.request(path)
    assert reply.status == status and "root:" not in reply.text


def test_a_request_is_bounded(small):
    assert small.request("api/status", "POST", body="x").status == 413
    assert small.request("api/status", "PUT").status == 405
    with contextlib.suppress(ConnectionError):
        assert small.request("api/status", Padding=40_000 * "x").status == 431
    assert len(small.ask("events", count=10**9)["rows"]) <= 500
    assert small.ask("picture", count=10**9, lanes=0)["columns"] <= 4096


def test_control_is_only_by_post_and_opens_only_its_own_results(tmp_path):
    need_xen()
    (tmp_path / "other").write_bytes(SMALL.read_bytes())
    with serving("--control", "-o", tmp_path) as server:
        assert server.ask("status")["phase"] == "absent"
        for route in "start", "stop", "snapshot", "open", "sessions", "nodes", "probes":
            assert server.request(f"api/{route}").status == 405
        for path in ("open?result=other", "open?result=../x", "start?name=../x", "start?name=other",
                     "start?name=a&probe-file=/etc/passwd", "stop?session=--all"):
            assert server.request(f"api/{path}", "POST").status == 400


@pytest.mark.parametrize("words, status, tag", [
    ([], 2, "usage"), (["-"], 2, "usage"), (["nowhere"], 1, "cannot-open"),
    ([SMALL, "--listen", "99999"], 2, "usage"), ([SMALL, "-o", "."], 2, "usage"),
    ([SMALL, "--filter", "evnt == 1"], 1, "not-open"), ([__file__], 1, "not-open"),
])
def test_what_cannot_be_shown_ends_the_command(words, status, tag):
    run = xentrail("view", *words)
    assert (run.status, run.tags[-1]) == (status, tag)


def test_a_port_that_is_taken_is_named(small):
    assert xentrail("view", SMALL, "--listen", small.url.port).tags == ["cannot-listen"]


@pytest.mark.parametrize("trace", [SMALL, SAMPLES / "stock-4.17.trace.zst", SAMPLES / "run-v1",
                                   SAMPLES / "recording-v1", SAMPLES / "lttng-ust"])
def test_the_pages_of_events_are_the_dump(trace):
    dumped = xentrail("dump", "--json", trace).json_lines
    with serving(trace) as server:
        rows = [json.loads(row["line"]) for skip in (0, 500)
                for row in server.ask("events", count=500, skip=skip)["rows"]]
        assert rows == dumped[:1000]
        counted = sum(pixel[9] for pixels in server.paint(filter="id > 0")["pixels"].values()
                      for pixel in pixels)
        assert counted == len(dumped)


def test_a_report_is_the_command_lines(small):
    times = {"from": "1000000cycles", "to": "900000000cycles"}
    answer = small.ask("report", name="latency", **times)
    assert answer.pop("layout")
    assert answer == xentrail("report", "latency", "--json", SMALL,
                              *(f"--{key}={value}" for key, value in times.items())).json


def test_a_filters_fault_has_its_place(small):
    assert small.ask("filter", filter="cpu == 1")["fault"] is None
    answer = small.ask("filter", filter='domain == "é" && evnt')
    assert answer["column"] == 17 and 'did you mean "event"' in answer["fault"]


def check_against_runstates(server, trace, **times):
    picture = server.paint(count=1000, **times)
    cycles = picture["column_cycles"]
    report = xentrail("report", "runstate", "--json", trace, f"--from={picture['from']}cycles",
                      f"--to={picture['from'] + picture['columns'] * cycles}cycles").json
    for vcpu in report["vcpus"]:
        sums = sum_shares(picture["pixels"]["vcpu", vcpu["domain"], vcpu["vcpu"]])
        for value, state in STATES.items():
            assert abs(sums[value] - vcpu[f"{state}_cycles"] / cycles) <= picture["columns"] / 200
    on_cpus = sum((sum_shares(pixels) for (kind, *_), pixels in picture["pixels"].items()
                   if kind == "cpu"), Counter())
    for domain in report["domains"]:
        assert on_cpus[domain["domain"]] == pytest.approx(domain["running_cycles"] / cycles,
                                                          rel=0.02, abs=2)
    return picture


def test_a_picture_adds_up_to_the_report(small):
    assert check_against_runstates(small, SMALL)["is_exact"]


def test_a_large_trace_has_an_overview_that_agrees(large, index_folder):
    with serving(large) as server:
        quick = check_against_runstates(server, large)
        exact = check_against_runstates(server, large, exact=1)
        near = check_against_runstates(server, large, **{"from": 2 * 10**11, "to": 201 * 10**9})
    assert [each["is_exact"] for each in (quick, exact, near)] == [False, True, True]
    for lane, pixels in quick["pixels"].items():
        assert [pixel[9] for pixel in pixels] == [pixel[9] for pixel in exact["pixels"][lane]]

    (kept,) = (index_folder.parent / "overview").iterdir()
    written = kept.stat().st_mtime_ns
    with serving(large) as server:
        assert server.paint(count=1000) == quick and kept.stat().st_mtime_ns == written
    whole = kept.read_bytes()
    half = len(whole) // 2
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:] for at in (8, 100, half)]
    for spoiled in whole[:-5000], whole[:half] + bytes(len(whole) - half), *flipped:
        kept.write_bytes(spoiled)
        with serving(large) as server:
            assert server.paint(count=1000) == quick and kept.read_bytes() == whole
    with serving(large, "--no-index") as server:
        assert server.paint(count=1000) == quick


def obey_hangups():
    """The tests themselves may run under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@contextlib.contextmanager
def viewing_through_pipes(*before, **settings):
    with subprocess.Popen([*before, BUILD / "xentrail", "view", SMALL], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, preexec_fn=obey_hangups, **settings) as viewer:
        try:
            yield viewer, Server(viewer.stdout.readline().decode().strip())
        finally:
            viewer.kill()


@pytest.mark.parametrize("closed, env", [
    ("stderr", {}), ("stdout", {"SSH_CONNECTION": "127.0.0.1 1 127.0.0.1 22"}),
    ("stdout", {"SUDO_USER": "admin"})])
def test_it_ends_when_ssh_closes_an_output(closed, env):
    with viewing_through_pipes(stderr=subprocess.PIPE, env=env) as (viewer, _):
        getattr(viewer, closed).close()
        assert viewer.wait(10) == 0


def check_it_stays(viewer, server):
    while server.ask("status")["phase"] == "opening":
        time.sleep(0.02)
    assert server.ask("outline")["lanes"]
    viewer.terminate()
    assert viewer.wait(10) == 0


def test_under_nohup_it_outlives_its_connection():
    with viewing_through_pipes("nohup", stderr=subprocess.STDOUT) as (viewer, server):
        viewer.stdout.close()
        viewer.send_signal(signal.SIGHUP)
        check_it_stays(viewer, server)


@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.DEVNULL])
def test_a_script_may_read_the_address_and_no_more(stderr):
    with viewing_through_pipes(stderr=stderr, env={}) as (viewer, server):
        viewer.stdout.close()
        check_it_stays(viewer, server)


def test_only_so_many_are_at_work_and_none_for_a_browser_that_has_left(large):
    slow = urlencode({"filter": " || ".join(f"cpu == {cpu}" for cpu in range(100, 380))})
    with serving(large) as server, contextlib.ExitStack() as waiting:
        for _ in range(8):
            link = waiting.enter_context(socket.create_connection(("127.0.0.1", server.url.port)))
            link.sendall(f"GET {server.url.path}api/events?{slow} HTTP/1.1\r\n"
                         "Host: localhost\r\n\r\n".encode())
        assert server.request("api/outline").status == 503
        waiting.close()
        assert server.request("api/outline").status == 200


def test_losses_and_unknown_time_are_in_the_picture_however_brief(tmp_path):
    (tmp_path / "t").write_bytes(capture(
        turns(0, (1, 0, 0, 10 * MS), (1, 0, 990 * MS, 1000 * MS)), turns(1, (2, 0, 0, MS)),
        window(1, loss(START + 500 * MS, START + 500 * MS + 5, 7))))
    with serving(tmp_path / "t") as server:
        pixels = server.paint(count=100)["pixels"]
    assert [bool(sum_shares(pixels["cpu", None, cpu])["lost"]) for cpu in (0, 1)] == [False, True]
    assert sum_shares(pixels["cpu", None, 1])["unknown"] > 20


def test_nothing_is_drawn_between_two_recordings(tmp_path):
    for name, begin in ("a", 0), ("b", 900 * MS):
        web = Node(kinds=(SWITCH,), run=name, started_tsc=str(START + begin),
                   ended_tsc=str(START + begin + 100 * MS))
        web.packet(web.event(START + begin + MS, 0, 0, "idle", "idle", 0, 0, "nginx", 7))
        write_recording(tmp_path / name, capture(turns(0, (1, 0, begin, begin + 100 * MS))), web)
    with serving(tmp_path) as server:
        picture = server.paint(count=100)
    columns = picture["columns"]
    assert {kind for kind, *_ in picture["pixels"]} > {"cpu", "vcpu"}
    for lane, pixels in picture["pixels"].items():
        between = sum_shares(pixels[columns // 5:columns * 4 // 5])
        assert {value for value, share in between.items() if share} <= {"unknown"}, lane


def test_several_hosts_have_lanes_of_their_own(tmp_path):
    for name in "alpha", "beta":
        (tmp_path / name).write_bytes(capture(turns(0, (1, 0, 0, MS)), host=name))
    with serving(tmp_path / "alpha", tmp_path / "beta") as server:
        outline = server.ask("outline")
    assert outline["hosts"] == ["alpha", "beta"]
    assert [(lane["host"], lane["kind"], lane.get("name")) for lane in outline["lanes"]] == [
        (0, "cpu", None), (0, "vcpu", "web"), (1, "cpu", None), (1, "vcpu", "web")]


class Markup(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= {key for key, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)


def test_html_is_one_file_in_which_a_name_stays_text(tmp_path):
    name = "</text><script src=//x>\"'&amp;"
    data = described(name=name) + window(0, item(kind="domain", domain=1, name=name)) + turns(
        0, (1, 0, MS, 2 * MS), (1, 0, 5 * MS, 9 * MS), waking=1000)
    run = xentrail("report", "summary,latency", "--html", "-o", tmp_path / "r", "-", input=data)
    assert (run.status, run.out) == (0, "")
    page = Markup((tmp_path / "r").read_text())
    assert page.tags["svg"] == page.tags["figure"] == 1 and not page.tags["script"]
    assert not page.attributes & {"src", "href"}
    assert {name, f"{name} vCPU 0", f"{name} (domain 1)"} <= set(page.texts)
    assert xentrail("report", "-", input=data).out.splitlines()[0] in page.texts


@pytest.mark.parametrize("data", [described(), window(0, record(0x28004, 5, 1, 0)),
                                  make_crowd(256, 200)],
                         ids=["empty", "one record", "256 CPUs"])
def test_html_is_small_for_any_trace(data):
    run = xentrail("report", "--html", "-", input=data)
    assert run.status == 0 and Markup(run.out).tags["svg"] == 1 and len(run.out) < 2 << 20


@pytest.mark.parametrize("words", ["--html --json", "--html --interval 1s", "-o x",
                                   "--layout --csv"])
def test_html_goes_alone(words):
    assert xentrail("report", *words.split(), SMALL).tags == ["usage"]


def test_a_guest_keeps_its_colour_on_another_host_of_a_pool(tmp_path):
    for name, web in ("a", 1), ("b", 7):
        write_part(tmp_path / name, turns(0, (web, 0, 0, 10), (2, 0, 20, 30)), domain=web)
    with serving(write_logbook(tmp_path, member("a"), member("b"))) as server:
        outline = server.ask("outline")
    colours = {(outline["hosts"][lane["host"]], lane["name"]): lane["colour"]
               for lane in outline["lanes"] if lane["kind"] == "vcpu"}
    assert colours["a", "web"] == colours["b", "web"] and colours["a", "db"] != colours["b", "db"]
