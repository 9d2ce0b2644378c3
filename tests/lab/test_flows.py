"""Messages between real domains are linked as their contents say, and delays are blamed rightly.

tests/cli/test_message_samples.py reads more of them, from stored recordings.
"""

import functools
import itertools
import signal
from collections import Counter

import pytest
from host import read_json
from protobuf import read_arrows
from recordings import Recording, begin
from talk import (DELAY_MS, FEW, FORWARDED, NAT, SLEEPER, TCP6, TIERS, UDP4, UDP6, Talk, blamed,
                  name_of, run)
from tiers import PAGE_LINES, PAGES, SLOW_TIMEOUT, ask, nginx, serve
from xenlab.network import add_web

pytestmark = pytest.mark.boot("network")

MS = 1_000_000
REQUESTS = 2500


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


@pytest.mark.long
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


@pytest.mark.long
def test_curl_and_two_tiers_of_nginx_are_all_linked_rightly(host):
    web, db, network = host.guests["web"], host.guests["db"], host.network
    host.install(add_web)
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
    job = begin(host, "--on web,db --sockets --threads")
    serve(host.guests["db"], SLEEPER, f"-s {DELAY_MS}")
    ask(host.guests["web"], host.network.ipv4("db"), SLEEPER, "-n 2")
    answer = finish(host, job).explain_slowest_request(SLEEPER)
    assert blamed(answer) == ("db", "receiver", "asleep")
    assert answer["largest"]["duration_ns"] > DELAY_MS * MS / 2
