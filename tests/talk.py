"""The messages in a recording of lab-tier or nginx, live in the lab or stored in samples."""

import functools
import json
import subprocess
from collections import Counter, defaultdict

from host import read_events, read_json
from xenlab import BUILD

# The stored recordings have these too, so they cannot change.
FEW = 12
DELAY_MS = 2000
TIERS, NAT, FORWARDED, UDP4, UDP6, TCP6, SLEEPER, DAWDLER, HOGGED, PAUSED = range(7000, 7010)


def unpack(archive, folder):
    subprocess.run(["tar", "--zstd", "-xf", archive, "-C", folder], check=True)
    return folder


def run(*words):
    return subprocess.run([BUILD / "xentrail", *words], stdout=subprocess.PIPE, check=True).stdout


def port_of(address):
    return int(address.rpartition(":")[2])


def ports_of(link):
    return {port_of(link[end][side]) for end in ("send", "receive") for side in ("local", "remote")}


def name_of(end):
    return end["node"], end["time_ns"]


class Talk:
    """What xentrail has linked in a recording, and what the payloads alone say."""

    def __init__(self, path):
        self.path = path
        lines = list(map(json.loads, run("flows", "--messages", "--json", path).splitlines()))
        self.links = [line for line in lines if line["send"] and line["receive"]]
        self.unlinked = [line for line in lines if not (line["send"] and line["receive"])]
        self.totals = read_json(path, "flows")

    @functools.cached_property
    def ends(self):
        return read_events(self.path, "--filter", 'event ~ "socket.*"')

    def read_streams(self, kind):
        """For the bytes that went through each socket, the event that had each of them."""
        sockets = defaultdict(lambda: (bytearray(), []))
        for event in (each for each in self.ends if each["event"] == f"socket.{kind}"):
            fields = event["fields"]
            data, events = sockets[event["node"], fields["local_port"], fields["remote_port"]]
            assert len(fields["payload"]) == fields["bytes"]
            data.extend(fields["payload"])
            events.extend([name_of(event)] * fields["bytes"])
        streams = {bytes(data): events for data, events in sockets.values()}
        assert len(streams) == len(sockets)
        return streams

    def check_links(self):
        """Serial numbers make each stream unlike any other, so equal bytes are the same bytes."""
        assert self.totals["lost_events"] == 0
        sent, received = self.read_streams("send"), self.read_streams("receive")
        assert sent.keys() == received.keys()
        truth = Counter(pair for data in sent for pair in zip(sent[data], received[data]))
        found = [((name_of(link["send"]), name_of(link["receive"])), link["bytes"])
                 for link in self.links]
        assert sorted(found) == sorted(truth.items())
        assert self.unlinked == []
        sockets = read_json(self.path, "info")["sockets"]
        assert (sockets["messages"], sockets["early_receives"]) == (len(truth), 0)

    def on(self, port):
        return [link for link in self.links if port in ports_of(link)]

    def explain(self, link):
        answer = read_json(self.path, "explain", "--event", link["receive"]["event"],
                           "--other", link["send"]["event"])
        assert sum(part["duration_ns"] for part in answer["parts"]) == link["latency_ns"]
        assert all(part["duration_ns"] >= 0 for part in answer["parts"])
        assert answer["clock_bound_ns"] is not None
        return answer

    def explain_slowest_request(self, port):
        requests = [link for link in self.on(port) if link["receive"]["node"] == "db"]
        return self.explain(max(requests, key=lambda link: link["latency_ns"]))


def blamed(answer):
    largest = answer["largest"]
    return largest["node"], largest["side"], largest["part"]
