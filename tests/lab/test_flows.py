"""Messages between real domains are linked as their contents say, and delays are blamed rightly.

Each recording is made once, by the first scenario that needs it.
"""

import functools
import itertools
import json
import signal
import subprocess
from collections import Counter, defaultdict

import pytest
from host import read_events, read_json
from protobuf import read_arrows
from recordings import Recording, begin
from tiers import (DELAY_MS, HOG_MS, PAGE_LINES, PAGES, SLOW_TIMEOUT, ask, ask_while_paused, hogged,
                   nginx, serve)
from xenlab import BUILD
from xenlab.network import add_web

pytestmark = pytest.mark.boot("network")

MS = 1_000_000
REQUESTS = 2500
FEW = 12
TIERS, NAT, FORWARDED, UDP4, UDP6, TCP6, SLEEPER, DAWDLER, HOGGED, PAUSED = range(7000, 7010)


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


def finish(host, job):
    job.signal(signal.SIGINT)
    job.wait(SLOW_TIMEOUT).checked()
    return Talk(Recording(host).path)


def count_sends(links):
    """By the nodes between which they went."""
    sends = {(name_of(link["send"]), link["receive"]["node"]) for link in links}
    return Counter((sender, receiver) for (sender, _), receiver in sends)


def each_way(count, *nodes):
    return {way: count for hop in itertools.pairwise(nodes) for way in (hop, hop[::-1])}


def ask_through_tiers(host, options, client_options):
    web, db = host.guests["web"], host.guests["db"]
    jobs = [serve(db, TIERS, options),
            serve(web, TIERS, f"{options} {host.network.ipv4('db')} {TIERS}")]
    ask(host, host.network.ipv4("web"), TIERS, f"{options} {client_options}")
    for job in jobs:
        job.wait().checked()


def ask_db(host, address, port, options="", server_port=None):
    job = serve(host.guests["db"], server_port or port, options)
    ask(host.guests["web"], address, port, f"{options} -t {port % 256}")
    job.wait().checked()


@functools.cache
def bulk(host):
    job = begin(host, "--on dom0,web,db --sockets --payload 64 --process lab-tier")
    ask_through_tiers(host, "-j", f"-n {REQUESTS} -w 128")
    return finish(host, job)


@functools.cache
def variety(host):
    """One request at a time, on each kind of way."""
    network = host.network
    network.forward(NAT, "db", FORWARDED)
    job = begin(host, "--on dom0,web,db --sockets --stacks --payload 64 --process lab-tier")
    ask_through_tiers(host, "", f"-n {FEW}")
    ask_db(host, network.ipv4("dom0"), NAT, f"-n {FEW}", FORWARDED)
    ask_db(host, network.ipv6("db"), TCP6, f"-n {FEW}")
    ask_db(host, network.ipv4("db"), UDP4, f"-u -n {FEW}")
    ask_db(host, network.ipv6("db"), UDP6, f"-u -n {FEW}")
    return finish(host, job)


def plant_pause(host):
    web, db = host.guests["web"], host.guests["db"]
    serve(db, PAUSED)
    ask_while_paused(host, web, db, host.network.ipv4("db"), PAUSED)


@functools.cache
def delays(host):
    web, db, address = host.guests["web"], host.guests["db"], host.network.ipv4("db")
    batch = host.create_guest("batch").wait_for_boot()
    job = begin(host, "--on web,db --sockets --threads")
    for port, option in (SLEEPER, "-s"), (DAWDLER, "-d"):
        serve(db, port, f"{option} {DELAY_MS}")
        ask(web, address, port, "-n 2")
    plant_pause(host)
    serve(db, HOGGED)
    with hogged(host, db, batch):
        ask(web, address, HOGGED, "-n 5")
    return finish(host, job)


def blamed(answer):
    largest = answer["largest"]
    return largest["node"], largest["side"], largest["part"]


def test_ten_thousand_messages_through_three_tiers_are_all_linked_rightly(host):
    talk = bulk(host)
    talk.check_links()
    assert count_sends(talk.links) == each_way(REQUESTS, "dom0", "web", "db")
    for end in "send", "receive":
        assert max(Counter(name_of(link[end]) for link in talk.links).values()) > 1


def test_each_message_is_an_arrow_in_perfetto(host):
    talk = bulk(host)
    arrows = read_arrows(run("export", "--perfetto", talk.path))
    assert sorted(arrows) == sorted((link["send"]["began_ns"], link["receive"]["time_ns"])
                                    for link in talk.links)


def test_nat_udp_and_ipv6_are_linked_rightly(host):
    talk = variety(host)
    talk.check_links()
    for port, protocol, db in [(NAT, "tcp", "192.0.2.1"), (TCP6, "tcp", "[2001:db8::3]"),
                               (UDP4, "udp", "192.0.2.3"), (UDP6, "udp", "[2001:db8::3]")]:
        links = talk.on(port)
        assert count_sends(links) == each_way(FEW, "web", "db")
        assert {(link["send"]["protocol"], link["send"]["remote"], link["inferred"])
                for link in links if link["send"]["node"] == "web"} == {
                    (protocol, f"{db}:{port}", False)}
    for link in talk.on(NAT):
        assert link["send"]["local"] != link["receive"]["remote"]
        assert link["send"]["remote"] != link["receive"]["local"]


def test_a_reply_is_followed_back_through_all_tiers_to_its_request(host):
    talk = variety(host)
    replies = [link for link in talk.on(TIERS) if link["receive"]["node"] == "dom0"]
    serials = []
    for reply in replies:
        steps = read_json(talk.path, "sender", "--follow", "--event",
                          reply["receive"]["event"])["steps"]
        sends = [send for step in steps for send in step["others"]]
        assert [send["node"] for send in sends] == ["web", "db", "web", "dom0"]
        assert [send["payload"][5] for send in sends] == [3, 2, 1, 0]  # a cell's hop
        assert len({send["payload"][0] for send in sends}) == 1
        assert all(any((frame["file"] or "").endswith("tier.c") for frame in send["stack"])
                   for send in sends)
        serials.append(sends[0]["payload"][0])
    assert set(serials) == set(range(FEW))


def test_prompt_messages_pass_through_the_backend_and_are_accounted_for(host):
    talk = variety(host)
    answers = [talk.explain(link) for link in talk.on(TCP6) + talk.on(UDP4) + talk.on(TIERS)]
    spent = Counter()
    for answer in answers:
        spent.update({part["part"]: part["duration_ns"] for part in answer["parts"]})
    assert min(spent[part] for part in ("call", "backend", "kernel", "scheduling", "return")) > 0
    assert spent["unaccounted"] < spent.total() / 4
    assert spent["offline"] < spent.total() / 10


def test_curl_and_two_tiers_of_nginx_are_all_linked_rightly(host):
    web, db, network = host.guests["web"], host.guests["db"], host.network
    network.install(add_web)
    with nginx(db), nginx(web, network.ipv4("db")):
        job = begin(host, "--on dom0,web,db --sockets --payload 1024 --port 80")
        pages = host.run(f"curl -sSf 'http://{network.ipv4('web')}/[0-{PAGES - 1}]'",
                         timeout=SLOW_TIMEOUT).out
        talk = finish(host, job)
    assert list(map(int, pages.split())) == list(range(PAGES * PAGE_LINES))
    talk.check_links()
    assert len(talk.links) >= 10_000
    assert {(link["send"]["node"], link["send"]["comm"]) for link in talk.links} == {
        ("dom0", "curl"), ("web", "nginx"), ("db", "nginx")}

    request = next(link["receive"] for link in talk.links if link["receive"]["node"] == "db")
    steps = read_json(talk.path, "sender", "--follow", "--event", request["event"])["steps"]
    sends = [send for step in steps for send in step["others"]]
    assert [send["comm"] for send in sends] == ["nginx", "curl"]
    assert len({bytes(send["payload"]).split()[1] for send in sends}) == 1


def test_recordings_that_were_made_separately_are_linked(host):
    host.run("mkdir out")
    jobs = [begin(host, f"--on {name} --sockets --payload 64 --port {TIERS}", f"out/{name}")
            for name in ("web", "db")]
    ask_db(host, host.network.ipv4("db"), TIERS, f"-n {FEW}")
    jobs[0].stop().checked()
    talk = finish(host, jobs[1])
    talk.check_links()
    assert count_sends(talk.links) == each_way(FEW, "web", "db")
    assert talk.explain_slowest_request(TIERS)["largest"]

    alone = Talk(talk.path / "db")
    assert alone.links == [] and {line["reason"] for line in alone.unlinked} == {"not-recorded"}


def test_a_server_that_sleeps_is_blamed(host):
    answer = delays(host).explain_slowest_request(SLEEPER)
    assert blamed(answer) == ("db", "receiver", "asleep")
    assert answer["largest"]["duration_ns"] > DELAY_MS * MS / 2


def test_a_server_that_sleeps_over_a_request_is_blamed_for_the_late_reply(host):
    talk = delays(host)
    reply = min((link for link in talk.on(DAWDLER) if link["send"]["node"] == "db"),
                key=lambda link: link["send"]["time_ns"])
    lead_up = talk.explain(reply)["lead_up"]
    assert lead_up["duration_ns"] > 0.9 * DELAY_MS * MS
    assert max(lead_up["parts"], key=lambda part: part["duration_ns"])["part"] == "asleep"


def test_a_neighbour_that_hogs_the_receivers_cpu_is_blamed(host):
    talk = delays(host)
    answers = [talk.explain(link) for link in talk.on(HOGGED) if link["receive"]["node"] == "db"]
    # The first may find db still awake, and a busy emulator may hold any up for longer elsewhere.
    hogged_ones = [each for each in answers if blamed(each) == ("db", "receiver", "cpu-wait")]
    assert len(hogged_ones) > len(answers) / 2
    assert max(each["largest"]["duration_ns"] for each in hogged_ones) > HOG_MS * MS / 2
    assert {each["largest"]["holders"][0]["name"] for each in hogged_ones} == {"batch"}


def test_a_paused_receiver_is_blamed(host):
    answer = delays(host).explain_slowest_request(PAUSED)
    assert blamed(answer) == ("db", "receiver", "offline")
    assert answer["largest"]["duration_ns"] > 0.9 * DELAY_MS * MS
    assert answer["largest"]["estimated"] and answer["largest"]["holders"] == []


@pytest.mark.boot("patched-network")
def test_the_patches_say_who_paused_and_when_the_backend_had_it(host):
    job = begin(host, "--on web,db --sockets -e hw.evtchn,mem,dom0op.lifecycle")
    plant_pause(host)
    answer = finish(host, job).explain_slowest_request(PAUSED)
    assert blamed(answer) == ("db", "receiver", "paused")
    assert answer["largest"]["duration_ns"] > 0.9 * DELAY_MS * MS
    assert [holder["domain"] for holder in answer["largest"]["holders"]] == [0]
    assert "backend" in {part["part"] for part in answer["parts"]}
    assert not any(part["estimated"] for part in answer["parts"])
