"""What lab-traffic says that it did, beside what a recording says."""

import json
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host import read_events, read_json, tags
from recordings import Recording, begin
from xenlab import BUILD

Json = dict[str, Any]

PAYLOAD = 21
PROTOCOLS = {"tcp4": "tcp", "tcp6": "tcp", "udp4": "udp", "udp6": "udp", "stream": "unix_stream",
             "datagram": "unix_datagram", "seqpacket": "unix_datagram"}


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


def what_of(event):
    return "peek" if "peek" in str(event["flags"]) else event["event"].removeprefix("socket.")


def check_exactly(traffic, name, deeds, is_stream):
    assert [(event["tid"], what_of(event), event["call"], event["bytes"])
            for event in traffic.events_of(name)] == [
                (deed.tid, deed.what, deed.call, deed.count) for deed in deeds]
    assert Counter(traffic.links_of(name)) == Counter(expect_links(deeds, is_stream))
    assert not any(line["inferred"] for line in traffic.lines_of(name))


def check_every_call(host, guest):
    job = begin(host, f"--node-timeout 90 -p '{guest.name}:socket:*(payload={PAYLOAD}, children, "
                "process=lab-traffic)'", "calls")
    truth = parse_truth(guest.run("ip link set lo up; lab-traffic calls fifo writers").out)
    job.stop().checked()
    path = Recording(host, "calls").path
    traffic = Traffic(path, guest.name)
    for name, protocol in PROTOCOLS.items():
        check_exactly(traffic, name, truth[name], protocol in ("tcp", "unix_stream"))
        assert [bytes(event["payload"]).hex() for event in traffic.events_of(name)] == [
            deed.start[:2 * PAYLOAD] for deed in truth[name]]
        assert bytes(traffic.events_of(f"big-{name}")[0]["payload"]).hex() == (
            truth[f"big-{name}"][0].start[:2 * PAYLOAD])
    for name in "two-tcp4", "two-stream":
        lines = traffic.lines_of(name)
        assert all(line["send"] and line["receive"] for line in lines)
        for tid in {deed.tid for deed in truth[name]}:
            assert sum(line["bytes"] for line in lines if line["send"]["tid"] == tid) == sum(
                deed.count for deed in truth[name] if deed.tid == tid)
    assert read_json(path, "flows")["lost_events"] == 0


def check_rarer_ways(host, guest):
    job = begin(host, f"--node-timeout 90 --on {guest.name} --sockets", "rarer")
    truth = parse_truth(guest.run("ip link set lo up; lab-traffic uring multipath").out)
    assert "mptcp" in tags(job.stop().checked().err)
    path = Recording(host, "rarer").path
    traffic = Traffic(path, guest.name)
    # A worker of io_uring has a name of its own, so the messages are known by their lengths.
    sent = [deed.count for name, deeds in truth.items() for deed in deeds
            if name.startswith("uring-") and deed.what == "send"]
    assert len(sent) == 2 * len(PROTOCOLS)
    assert sorted((line["bytes"], bool(line["send"] and line["receive"]))
                  for line in traffic.lines) == sorted((count, True) for count in sent)
    assert read_json(path, "flows")["lost_events"] == len(truth["multipath"]) == 6
