"""The viewer's page in Chromium, on made-up traces whose cycles are nanoseconds."""

import shutil
import subprocess

import pytest
from browser import viewing
from crowd import make_crowd
from device_samples import slow_disk
from programs import PROJECT, SAMPLES, described, xentrail
from recordings import MS, START, SWITCH, US, Node, capture, turns, write_recording
from stream import item, loss, packed, record, window
from traffic import Talker, tcp, write_traffic

EVENTS = "#event-table"


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """web sends three requests, of which db reads the last two at once, and one that is unread."""
    web, db = Talker("web", 1), Talker("db", 2)
    client, server = tcp(web, db)
    for time in 11, 31, 33, 71:
        client.send(time * MS)
    server.receive(25 * MS)
    server.receive(45 * MS, 20)
    return write_traffic(tmp_path_factory.mktemp("talk") / "out", web, db, xen=capture(
        turns(0, (1, 0, 0, MS), (1, 0, 10 * MS, 15 * MS), (1, 0, 30 * MS, 35 * MS),
              (1, 0, 70 * MS, 100 * MS)),
        turns(1, (2, 0, 24 * MS, 26 * MS), (2, 0, 44 * MS, 46 * MS), waking=8 * MS),
        window(1, loss(START + 80 * MS, START + 90 * MS, 12))))


@pytest.fixture(scope="module")
def address(talk):
    with viewing(talk) as own:
        yield f"{own}#from=0&to={100 * MS}"


def test_the_lanes_say_who_ran_and_what_is_not_known(page, address):
    page.open(address)
    assert "12 lost" in page.text("#facts")
    assert "web, vCPU 0, for 5.00 ms, from 0.010000000 s" in page.hover("CPU 0", 13 * MS)
    assert "runnable for 8.00 ms" in page.hover("db, vCPU 0", 17 * MS)
    assert "Records are missing here" in page.hover("CPU 1", 85 * MS)
    assert "unknown" in page.hover("db, vCPU 0", 85 * MS)


def test_a_guest_has_tracks_for_its_devices(page, tmp_path):
    (tmp_path / "t").write_bytes(slow_disk())
    with viewing(tmp_path / "t") as address:
        page.open(f"{address}#from=0&to={1600 * MS}")
        latency = "web, xvda latency, ms"
        assert "25.00 for 250.00 ms" in page.hover(latency, 100 * MS)
        assert "No sample" in page.hover(latency, 400 * MS)
        assert "not sampled" in page.hover(latency, 900 * MS)
        assert "not sampled" in page.hover(latency, 1100 * MS)
        assert "No sample" in page.hover("web, vif1.0 slots received/s", 1100 * MS)
        assert find_colour(page, latency, 100 * MS) != find_colour(page, latency, 400 * MS)


def test_a_capture_that_lacks_its_end_is_shown_as_incomplete(page, tmp_path):
    (tmp_path / "t").write_bytes(described(marks_end=1) + turns(0, (1, 0, 0, MS)))
    with viewing(tmp_path / "t") as address:
        page.open(address)
        assert "at least 0 lost, incomplete" in page.text("#facts .alarm")


def find_colour(page, lane, time):
    x, y = page.locate(lane, time)
    return page.call("evaluate", f"""(() => {{
        const canvas = document.getElementById("lanes"), box = canvas.getBoundingClientRect();
        const [...rgb] = canvas.getContext("2d").getImageData({x} - box.x, {y} - box.y, 1, 1).data;
        return "#" + rgb.slice(0, 3).map((part) => part.toString(16).padStart(2, "0")).join("");
    }})()""")


@pytest.mark.parametrize("scheme, runnable, web", [("light", "#e69f00", "#44aa99"),
                                                   ("dark", "#e9a825", "#44bb99")])
def test_states_and_domains_have_their_colours(page, address, scheme, runnable, web):
    page.open(address, colorScheme=scheme)
    assert (find_colour(page, "db, vCPU 0", 23 * MS), find_colour(page, "CPU 0", 95 * MS)) == (
        runnable, web)
    page.click('#legend button:has-text("db")')
    assert find_colour(page, "CPU 0", 95 * MS) != web


@pytest.mark.parametrize("scheme, background", [("light", "rgb(21, 24, 29)"),
                                                ("dark", "rgb(255, 255, 255)")])
def test_the_button_gives_the_other_theme(page, address, scheme, background):
    page.open(address, colorScheme=scheme)
    page.click("#switch-theme")
    assert page.call("evaluate", "getComputedStyle(document.body).backgroundColor") == background


def test_it_zooms_and_pans_by_keys_and_by_mouse(page, address):
    page.open(address)
    page.press("w", "d")
    assert page.span() == (35 * MS, 85 * MS)
    page.drag(page.locate("CPU 0", 60 * MS), page.locate("CPU 0", 70 * MS))
    assert page.span() == pytest.approx((25 * MS, 75 * MS), rel=0.01)

    point = page.locate("CPU 0", 30 * MS)
    page.call("move", *point, owner="mouse")
    page.call("wheel", 0, -600, owner="mouse")
    start, end = page.span()
    assert end - start < 10 * MS and page.locate("CPU 0", 30 * MS) == pytest.approx(point, abs=10)
    page.press(*40 * "w")
    start, end = page.span()
    assert end - start == 64
    page.press("0")
    assert page.span()[0] == 0
    page.call("goBack")
    assert page.span() == (start, end)


def test_the_address_holds_the_view(page, address):
    page.open(address)
    page.filter('event == "socket.receive"')
    page.press("j", "j", "f")
    view, rows = page.view(), page.rows(EVENTS)
    page.open(page.call("url"))
    assert (page.view(), page.rows(EVENTS)) == (view, rows)
    assert page.text("#details h3") == "socket.receive at 0.045000000"
    assert page.call("inputValue", "#filter") == 'event == "socket.receive"'


def test_the_table_follows_the_view_and_a_mark_selects_its_event(page, address):
    page.open(f"{address}&tab=events&filter=node")
    assert len(page.rows(EVENTS)) == 6
    page.press("w")
    assert [row[0] for row in page.rows(EVENTS)] == [
        f"0.0{ms}000000" for ms in (25, 31, 33, 45, 71)]
    page.call("click", *page.locate("Inside web, vCPU 0", 71 * MS), owner="mouse")
    page.wait_for('#details h3:text("socket.send at 0.071000000")')
    assert ["remote_port", "80"] in page.rows("#details")


def test_a_filter_is_completed_and_its_fault_is_shown_in_place(page, address):
    page.open(address)
    page.press("/", *"eve", "Tab", *'== "socket.r', "Tab", *"&& domain == ", "ArrowDown",
               "ArrowDown", "Enter")
    assert page.call("inputValue", "#filter") == 'event == "socket.receive" && domain == "db" '
    page.filter("cpu == 1 && evnt")
    assert page.text("#filter-fault mark") == "evnt"
    assert 'did you mean "event"' in page.text("#filter-fault") and "filter" not in page.view()
    page.filter("cpu == 77")
    assert "No event in view matches" in page.text(EVENTS)


def select_at(page, address, ms):
    page.open(f"{address}&tab=events&filter=node")
    page.click(f'{EVENTS} tr:has-text("0.0{ms}000000")')


def test_it_jumps_to_the_other_end_or_lists_several(page, address):
    select_at(page, address, 25)
    page.click("text=Jump to sender")
    page.wait_for('#details h3:text("socket.send at 0.011000000")')
    page.click("text=Jump to receiver")
    page.wait_for('#details h3:text("socket.receive at 0.025000000")')

    select_at(page, address, 45)
    page.click("text=Jump to sender")
    assert [row[:3] for row in page.rows("#outcome")] == [
        [time, "web:client[7]", "10"] for time in ("0.031000000", "0.033000000")]
    page.click("#outcome tr.link >> nth=1")
    page.wait_for('#details h3:text("socket.send at 0.033000000")')

    select_at(page, address, 71)
    page.click("text=Jump to receiver")
    assert "10 bytes have no link: they were not read" in page.text("#outcome")


def test_a_message_is_an_arrow_and_is_explained(page, address, talk):
    page.open(address)
    ends = page.locate("Inside web, vCPU 0", 11 * MS), page.locate("Inside db, vCPU 0", 25 * MS)
    page.call("move", (ends[0][0] + ends[1][0]) / 2, (ends[0][1] + ends[1][1]) / 2 - 2.6,
              owner="mouse")
    assert "A message of 10 bytes" in page.text("#tooltip")

    select_at(page, address, 45)
    page.click("text=Explain")
    page.click("#outcome tr.link >> nth=0")
    theirs = xentrail("explain", "--json", "--event=db@0.045", "--other=web@0.031", talk).json
    assert page.text("#outcome .verdict") == theirs["verdict"]
    assert len(page.rows("#outcome")) == len(theirs["parts"])


def test_a_worst_wait_is_a_click_from_its_place(page, address):
    page.open(address)
    assert page.rows("#summary section:has(h3)")[0][:4] == [
        "db (domain 2)", "0", "0.016000 s", "8.00 ms"]
    page.click("#summary tr.link >> nth=0")
    assert page.view()["range"] == f"{16 * MS}-{24 * MS}" and page.span() == (8 * MS, 32 * MS)


def test_any_report_is_of_the_selected_range(page, address):
    page.open(f"{address}&tab=reports")
    assert page.rows("#report .histogram")[-1][1] == "2"
    (left, _), (right, _) = (page.locate("CPU 0", ms * MS) for ms in (5, 29))
    ruler = page.call("boundingBox", selector="#axis")["y"] + 15
    page.drag((left, ruler), (right, ruler))
    assert page.rows("#report .histogram")[-1][1] == "1"

    page.call("selectOption", "[aria-label=Report]", "why")
    page.call("selectOption", "[aria-label=Domain]", "2")
    page.wait_for('#report p:has-text("db (domain 2)")')


def test_threads_and_event_channels_are_shown(page, tmp_path):
    web = Node(kinds=(SWITCH,), ended_tsc=str(START + 9 * MS))
    web.packet(web.event(START + 2 * MS, 0, 0, "idle", "idle", 0, 0, "nginx", 10),
               web.event(START + 4 * MS, 10, 10, "nginx", "nginx", 10, 1, "idle", 0))
    signal = packed(0x808001, START + 3 * MS, "HHIHHI", 0, 1, 5, 0, 2, 6)
    first = turns(0, (1, 0, 0, 5 * MS))
    xen = capture(window(0, first[12:60], signal, first[60:]), turns(1, (2, 0, 7 * MS, 9 * MS)))
    with viewing(write_recording(tmp_path / "out", xen, web)) as own:
        page.open(own)
        assert "nginx (10) for 2.00 ms" in page.hover("Inside web, vCPU 0", 2500 * US)
        x, y = page.locate("db, vCPU 0", 7 * MS)
        page.call("move", x, y - 2.6, owner="mouse")
        assert "4.00 ms until its target ran" in page.text("#tooltip")


def test_a_plugin_needs_no_code_here_and_may_bring_a_view(page, tmp_path, monkeypatch):
    name = "<img src=x onerror=alert(1)>"
    shutil.copytree(PROJECT / "docs/example-plugin", tmp_path / "plugin")
    subprocess.run(["make", "-sC", tmp_path / "plugin",
                    f"CFLAGS=-I{PROJECT}/dom0/analysis/include"], check=True)
    monkeypatch.setenv("XENTRAIL_PLUGIN_PATH", str(tmp_path / "plugin"))
    (tmp_path / "t").write_bytes(
        described(name=name) + window(0, item(kind="domain", domain=2, name=name))
        + turns(0, (2, 0, 0, MS)) + window(1, *(record(0x28004, START + n, 2, 0) for n in (1, 2))))
    with viewing(tmp_path / "t") as own:
        page.open(f"{own}#tab=reports&report=wakers", "#report .plugin-view")
        assert page.rows("#report .items")[0][1:] == [f"{name} (domain 2)", "2"]
        assert page.rows("#report .plugin-view")[0][0] == name
        page.press("j", "j")
        assert name in page.text("#labels") and name in page.text(EVENTS)
        assert page.call("count", selector="img") == 0


def test_many_cpus_fit_and_can_be_widened(page, tmp_path):
    (tmp_path / "t").write_bytes(make_crowd(256, 300))
    with viewing(tmp_path / "t") as own:
        page.open(own)
        assert page.call("boundingBox", selector='[title="CPU 240"]')["y"] < 400
        page.click("text=Widen")
        assert "CPU 5, at" in page.hover("CPU 5", 100 * MS)
        page.click("#summary tr.link >> nth=0")
        view = page.view()
        title = page.call("getAttribute", f'[data-lane="{view["lane"]}"]', "title")
        assert "runnable for" in page.hover(title, sum(map(int, view["range"].split("-"))) / 2)


def test_a_trace_with_no_clock_or_no_events_says_so(page, tmp_path):
    (tmp_path / "raw").write_bytes(turns(0, (1, 0, 0, MS)))
    with viewing(tmp_path / "raw") as own:
        page.open(own)
        assert page.text("#span") == "1,000,000 cycles in view"
    (tmp_path / "empty").write_bytes(described())
    with viewing(tmp_path / "empty") as own:
        page.open(own, 'text="This trace has no events"')


def test_a_number_keeps_all_its_digits(page):
    with viewing(SAMPLES / "run-v1") as own:
        page.open(f"{own}#tab=events")
        assert "number=18446744073709551615" in page.text(EVENTS)


def test_a_server_that_has_gone_is_named(page):
    with viewing(SAMPLES / "recording-v1", "--filter", "cpu == 0", "--to", "0.1") as own:
        page.open(own)
        assert (page.view()["filter"], page.text("#span")) == ("cpu == 0", "100.00 ms in view")
    page.press("w")
    assert "Is `xentrail view` still running?" in page.text("#caption")
