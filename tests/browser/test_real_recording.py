"""Chromium on the viewer, with a stored recording of real guests."""

from browser import viewing
from host import read_events, read_json
from programs import SAMPLES
from talk import unpack

EVENTS = "#event-table"


def spell_time(event):
    return f"{event['time_ns'] // 10**9}.{event['time_ns'] % 10**9:09}"


def test_the_page_agrees_with_the_command_line(page, tmp_path_factory):
    path = unpack(SAMPLES / "messages/delays.tar.zst", tmp_path_factory.mktemp("recording"))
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
