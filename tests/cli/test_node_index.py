"""A range of a recording is reached by checkpoints, and no answer depends on their being saved."""

import random
import subprocess

import pytest
from golden import make_outputs
from programs import BUILD, xentrail
from recordings import MS, SEND, START, SWITCH, US, Node, capture, turns, write_recording
from view_client import serving

LONG = ("uprobe.dump", "tid:u32 text:string")
PACKETS = 100
SPAN = PACKETS * MS


def fill(node, vcpu, dice, events):
    """Each packet has a millisecond. Some lose events, some never arrive, and few switch."""
    discarded = 0
    for begin in range(START + US, START + SPAN, MS):
        times = sorted(dice.sample(range(begin, begin + MS - US), events))
        body = [node.send(time, dice.randrange(1000)) for time in times]
        if dice.random() < 0.2:
            tid = dice.randrange(1, 9)
            body[1] = node.event(times[1], 1, 1, "a", "a", 1, 0, f"t{tid}", tid, kind=1)
        if dice.random() < 0.05:
            body[2] = node.event(times[2], 1, "x" * 65_500, kind=2)
        discarded += dice.random() < 0.05
        node.packet(*body, vcpu=vcpu, discarded=discarded, arrives=dice.random() > 0.05)


def write(folder, events=300):
    dice = random.Random(1)
    nodes = [Node(name, domain, (SEND, SWITCH, LONG)) for name, domain in (("web", 1), ("db", 2))]
    for node in nodes:
        for vcpu in 0, 1:
            fill(node, vcpu, dice, events)
    nodes[1].streams[1] = nodes[1].streams[1][:-300_000]
    spans = [(1 + at % 2, 0, at * MS, at * MS + 900 * US) for at in range(PACKETS)]
    return write_recording(folder, capture(turns(0, *spans)), *nodes)


@pytest.fixture
def out(tmp_path):
    return write(tmp_path / "t")


def count_bytes_read(*words):
    """A shell's own count includes those of the children that have ended."""
    counts = subprocess.check_output(["sh", "-c", '"$@" >/dev/null 2>&1 && cat /proc/$$/io', "sh",
                                      BUILD / "xentrail", *words], text=True)
    return int(counts.split()[1])


def test_a_range_has_just_those_events_of_the_whole(out):
    whole = xentrail("dump", "--json", out).json_lines
    dice = random.Random(2)
    assert {event["event"] for event in whole} >= {LONG[0], "lost"}
    for _ in range(20):
        begin = dice.randrange(SPAN)
        end = begin + dice.randrange(3 * MS)
        part = xentrail("dump", "--json", f"--from={begin}ns", f"--to={end}ns", out).json_lines
        assert part == [event for event in whole if begin <= event["time_ns"] <= end]


def test_a_zoom_knows_the_threads_that_began_before_it(out):
    def list_strokes(server, begin, end, low, high):
        picture = server.ask("picture", lanes=lanes, exact=1, count=2000,
                             **{"from": begin, "to": end})
        return [[(max(since, low), min(until, high), picture["threads"].get(str(value), value))
                 for since, until, value, _ in lane["strokes"] if since < high and until > low]
                for lane in picture["lanes"]]

    with serving(out) as server:
        lanes = ",".join(str(number) for number, lane in enumerate(server.ask("outline")["lanes"])
                         if lane["kind"] == "guest")
        seen = 0
        for begin in range(5 * MS + 300 * US, SPAN - 5 * MS, 7 * MS):
            span = begin, begin + 200 * US
            zoomed = list_strokes(server, *span, *span)
            assert zoomed == list_strokes(server, 0, SPAN, *span)
            seen += sum(map(len, zoomed))
        assert seen > 20


def test_every_command_answers_alike_with_and_without_the_index(tmp_path, index_folder):
    write(tmp_path / "t", events=300)
    without = make_outputs(tmp_path, "--no-index")
    assert not index_folder.exists()
    assert make_outputs(tmp_path) == without
    assert len(list(index_folder.iterdir())) == 2


def test_once_indexed_little_is_read(out):
    size = sum(path.stat().st_size for path in out.glob("nodes/*/stream-*"))
    xen_size = (out / "xen.trace").stat().st_size
    assert count_bytes_read("info", out) > size
    opening = count_bytes_read("info", out)
    # Starting reads libraries, and a sanitizer also reads its own memory map.
    assert opening - count_bytes_read("--version") < size / 30
    assert count_bytes_read("report", "runstate", out) < opening + 2 * xen_size
    assert count_bytes_read("dump", "--from=50ms", "--to=50.1ms", out) < size / 5


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("change", [
    lambda own, _: (own / "xentrail/anchors").write_text(f"{START} {START + MS} 0 round-trip\n"),
    lambda own, _: (own / "xentrail/events.xml").write_text(
        (own / "xentrail/events.xml").read_text().replace('"u64"', '"u32"')),
    lambda own, _: (own / "xentrail/node.json").write_text(
        (own / "xentrail/node.json").read_text().replace('"overwrites": false',
                                                         '"overwrites": true')),
    lambda own, _: (own / "stream-1").write_bytes((own / "stream-1").read_bytes()[:500_000]),
    lambda own, _: (own / "stream-1").write_bytes(
        (data := (own / "stream-1").read_bytes())[:500_000] + bytes(50_000) + data[550_000:]),
    lambda own, _: (own / "stream-1").unlink(),
    lambda _, index: [flip_a_byte(path) for path in index.iterdir()],
], ids="anchors classes facts cut overwritten gone damaged".split())
def test_an_index_that_no_longer_holds_is_passed_over(out, index_folder, change):
    def ask(*options):
        runs = (xentrail(*words, *options, out)
                for words in (["info", "--json"], ["dump", "--from=70ms", "--to=71ms"]))
        return [(run.out, run.err) for run in runs]

    before = ask()
    indexes = {path: path.read_bytes() for path in index_folder.iterdir()}
    change(out / "nodes/web", index_folder)
    is_damaged = any(path.read_bytes() != data for path, data in indexes.items())
    assert ask() == ask("--no-index")
    assert (ask() == before) == is_damaged
