"""What lab-traffic says that it did, beside what a recording says."""

import json
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host import read_events
from xenlab import BUILD

Json = dict[str, Any]


@dataclass
class Deed:
    tid: int
    what: str
    call: str
    count: int
    start: str  # its first bytes, in hex


def parse_truth(text: str) -> dict[str, list[Deed]]:
    """By the name of the connection."""
    truth = defaultdict(list)
    for line in text.splitlines():
        name, tid, what, call, count, start = line.split()
        truth[name].append(Deed(int(tid), what, call, int(count), start))
    return dict(truth)


def expect_links(deeds: list[Deed], is_stream: bool) -> list[tuple[int, int, int]]:
    """The places in `deeds` of each message's send and receive, and its bytes."""
    spans = []
    done = {True: 0, False: 0}
    for deed in deeds:
        is_send = deed.what == "send"
        end = done[is_send] + (deed.count if is_stream else 1)
        spans.append((done[is_send], end))
        if deed.what != "peek":
            done[is_send] = end
    links = []
    for send, (sent_from, sent_to) in enumerate(spans):
        for receive, (got_from, got_to) in enumerate(spans):
            shared = min(sent_to, got_to) - max(sent_from, got_from)
            if deeds[send].what == "send" != deeds[receive].what and shared > 0:
                links.append((send, receive, shared if is_stream else deeds[send].count))
    return links


class Traffic:
    """The socket events of one node, and the lines of `flows --messages` about them."""

    def __init__(self, path: Path, node: str):
        self.events = [event["fields"] | {key: event[key] for key in ("event", "time_ns")}
                       for event in read_events(path, "--filter", f'node == "{node}"')
                       if event["event"].startswith("socket.")]
        done = subprocess.run([BUILD / "xentrail", "flows", "--messages", "--json", path],
                              stdout=subprocess.PIPE, check=True)
        lines = map(json.loads, done.stdout.splitlines())
        self.lines = [line for line in lines if (line["send"] or line["receive"])["node"] == node]

    def events_of(self, name: str) -> list[Json]:
        return [event for event in self.events if event["comm"] == name]

    def lines_of(self, name: str) -> list[Json]:
        return [line for line in self.lines
                if any(end and end["comm"] == name for end in (line["send"], line["receive"]))]

    def links_of(self, name: str) -> list[tuple[int | None, int | None, int]]:
        """As expect_links(), by places in events_of(). An end that is missing is None."""
        places = {event["time_ns"]: place for place, event in enumerate(self.events_of(name))}
        return [(line["send"] and places[line["send"]["time_ns"]],
                 line["receive"] and places[line["receive"]["time_ns"]], line["bytes"])
                for line in self.lines_of(name)]
