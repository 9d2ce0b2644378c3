"""`report disk`, `report network` and `why`, on samples whose truth is known."""

import struct

import pytest
from programs import xentrail
from scheduling import MS, SECOND, US, Host, named, report, why
from stream import BLOCKED, RUNNABLE, item

PERIOD, DISK, TX, RX, BYTES, BACKING, FAULT, CONNECTION = range(0x1F0F2, 0x1F0FA)
SEND = 0x808001
DOM0, WEB, XVDA, QUARTER = (0, 0), (1, 0), 51712, 250 * MS


def payload(layout, *values):
    packed = struct.pack(f"<{layout}", *values)
    return struct.unpack(f"<{len(packed) // 4}I", packed)


def ring(event=DISK, domain=1, requests=10, busy=96, depth=1, stuck_ms=0, full=0):
    return event, *payload("2H5I4B", domain, depth, XVDA * (event == DISK), 250_000, requests,
                           2500 * busy * depth, 1000 * stuck_ms, busy, full, 25, busy // 4)


def backing(latency_ms, requests=10):
    return BACKING, *payload("2H4I", 1, 0, XVDA, 250_000, requests, requests * latency_ms)


def of_device(event, value, domain=1):
    return event, *payload("2H2I", domain, 0, XVDA, value)


def disk(domain=1, **facts):
    return item(kind="device", domain=domain, type="disk", device=XVDA,
                **{"name": "xvda", "backing": "dm-0", "store": "sda"} | facts)


INTERFACE = item(kind="device", domain=1, type="network", device=0, name="vif1.0")


def capture(samples, *items, work_ms=1, dom0_waits_ms=0, periods=8, signals=()):
    """web works and then sleeps, every 25 ms. `samples` gives a period's, or None for no period."""
    host = Host(2)
    host.run(0, 1, DOM0)
    for turn in range(10 * periods):
        begin, end = 25 * turn * MS, 25 * (turn + 1) * MS
        host.run(begin, 0, WEB)
        for words in signals:
            host.log(begin + US, 0, SEND, *payload("2HI2HI", 0, 1, words, 0, 0, 70))
        host.run(begin + work_ms * MS, 0, leaving=BLOCKED)
        if dom0_waits_ms:
            host.run(end - dom0_waits_ms * MS, 1, (2, 0))
            host.run(end - 3 * US, 1, DOM0)
        if signals:
            host.log(end - 2 * US, 1, SEND, *payload("2HI2HI", 0, 0, 70, 0, 1, signals[0]))
        host.move(end - 2 * US, WEB, RUNNABLE, cpu=1)
        if turn % 10 == 9 and (taken := samples(turn // 10)) is not None:
            for event, *words in (PERIOD, 250_000, 1), *taken:
                host.log(end - US, 1, event, *words)
    return host.capture(periods * QUARTER, *named(web=1, db=2, mail=3), *items)


def test_a_disks_figures():
    read = BYTES, *payload("2H2I2Q", 1, 0, XVDA, 250_000, 40960, 0)
    answer = report(capture(lambda _: [ring(depth=2, full=40), read, backing(45), ring(domain=2)],
                            disk(), disk(2), disk(3, store="sdb")), "disk")
    web, db, mail = answer["disks"]
    assert web.items() >= {
        "domain": 1, "device": "xvda", "requests": 80, "per_second": 40, "mean_in_flight": 1.92,
        "mean_latency_ns": 48 * MS, "full_share": 0.4, "read_bytes_per_second": 163840,
        "backing_latency_ns": 45 * MS, "sampled_ns": 2 * SECOND}.items()
    assert db["read_bytes_per_second"] is None is mail["mean_latency_ns"] and not mail["requests"]
    assert answer["text"][1:] == [
        "The requests that its backing device dm-0 finished took 45.00 ms on average, so most of "
        "the time went there, and not in the backend.",
        "It lies on sda, and so does xvda of db (domain 2), with 80 requests."]


def test_rates_are_of_the_time_that_was_sampled_and_connected():
    def samples(period):
        return {0: None, 1: [], 2: [of_device(CONNECTION, 1), ring()], 3: [ring()], 4: [],
                5: [of_device(CONNECTION, 0)]}.get(period, [])

    row, = report(capture(samples, disk()), "disk")["disks"]
    assert (row["sampled_ns"], row["per_second"]) == (SECOND, 20)


def test_a_disk_that_came_or_went_is_no_idle_neighbour_elsewhere_in_the_trace():
    data = capture(lambda period: [ring()] + [ring(domain=2)] * (period > 5),
                   disk(), disk(2, transient=1))
    early = report(data, "disk", "--to", "1s")
    assert len(early["disks"]) == 1 and "lies on" not in " ".join(early["text"])
    assert len(report(data, "disk", "--from", "1s")["disks"]) == 2


def test_a_request_that_outlasts_the_range_has_its_whole_time():
    def samples(period):
        return [ring(requests=int(period == 5), busy=100, stuck_ms=250 * (period + 1)),
                backing(1500, requests=int(period == 5))]

    row, = report(capture(samples, disk(), periods=6), "disk", "--from", "1s")["disks"]
    assert row["mean_latency_ns"] == row["backing_latency_ns"] == 1500 * MS


def test_a_range_that_is_sampled_in_part_is_judged_by_that_part():
    answer = why(capture(lambda _: [ring(busy=100)], disk()), 1, "--from", "690ms", "--to", "990ms")
    assert answer["verdict"] == "disk" and "that was sampled" in answer["text"][0]
    assert "partly-sampled" in [caution["tag"] for caution in answer["cautions"]]


def test_a_latency_needs_enough_samples():
    row, = report(capture(lambda _: [ring(busy=4)], disk()), "disk")["disks"]
    assert (row["requests"], row["busy_samples"], row["mean_latency_ns"]) == (80, 8, None)


@pytest.mark.parametrize("name", ["disk", "network"])
def test_a_capture_without_samples_says_so(name):
    run = xentrail("report", name, "-", input=capture(lambda _: None))
    assert run.status == 0 and "no-events" in run.tags


def test_an_interfaces_figures():
    received = RX, *payload("2H3I", 1, 20, 0, 250_000, 7)
    moved = BYTES, *payload("2H2I2Q", 1, 1, 0, 250_000, 1000, 5000)
    data = capture(lambda _: [ring(TX), received, moved], INTERFACE)
    row, = report(data, "network")["interfaces"]
    assert row.items() >= {"device": "vif1.0", "requests": 80, "mean_latency_ns": 24 * MS,
                           "rx_requests": 56, "rx_full_share": 0.2, "sent_bytes_per_second": 20000,
                           "received_bytes_per_second": 4000}.items()
    assert report(data, "network")["text"][0].startswith("For 20% of the time, web (domain 1) had")
    answer = why(data)
    assert answer["verdict"] == "network" and answer["not_examined"] == ["disk", "exits", "inside"]


@pytest.mark.parametrize("device, says_dom0", [
    (backing(23), False), (backing(1), True), (backing(1, requests=240), False)])
def test_why_blames_a_slow_disk_and_tells_its_device_from_dom0(device, says_dom0):
    answer = why(capture(lambda _: [ring(), device], disk()))
    assert answer["verdict"] == "disk" and "disk" not in answer["not_examined"]
    assert sum(each["share"] for each in answer["causes"]) == pytest.approx(1)
    first = answer["text"][0]
    assert "disk xvda" in first and "24.00 ms" in first and ("mostly in dom0" in first) == says_dom0


@pytest.mark.parametrize("verdict, samples, settings", [
    ("asleep", [], {}),
    ("asleep", [ring(busy=20)], {}),
    ("asleep", [ring(domain=2)], {}),
    ("served", [ring(depth=8)], {"work_ms": 18}),
    ("backend-starved", [ring()], {"dom0_waits_ms": 8}),
], ids=["idle", "light", "anothers", "asynchronous", "starved"])
def test_why_does_not_blame_the_disk(verdict, samples, settings):
    assert why(capture(lambda _: samples, disk(), **settings))["verdict"] == verdict


def test_a_disk_that_is_stuck_once_is_a_stall_however_long_the_trace():
    def samples(period):
        if 10 <= period < 14:
            return [ring(requests=0, busy=100, stuck_ms=250 * (period - 9))]
        return [ring(busy=0), backing(0)]

    answer = why(capture(samples, disk(), periods=40))
    assert answer["verdict"] == "disk" and "no answer from its disk xvda" in answer["text"][0]
    assert "in dom0" not in " ".join(answer["text"])
    stall, = answer["stalls"]
    assert (stall["cause"], stall["duration_ns"], stall["at_least"]) == ("disk", SECOND, True)


@pytest.mark.parametrize("samples, items, tag", [
    (lambda _: [ring(), of_device(FAULT, 1), ring(domain=2)], [disk()], "bad-ring"),
    (lambda _: [ring(domain=2)], [disk(not_sampled="it is \x1b[2Jelsewhere")], "not-sampled")])
def test_a_disk_without_figures_is_not_examined(samples, items, tag):
    data = capture(samples, *items, disk(2))
    for words in ("why", "web"), ("report", "disk"):
        run = xentrail(*words, "-", input=data)
        assert tag in run.tags and "\x1b" not in run.out + run.err
    assert {row["name"]: row["requests"] for row in report(data, "disk")["disks"]} == {
        "web": None, "db": 80}
    assert why(data)["verdict"] == "asleep" and "disk" in why(data)["not_examined"]


def test_a_disk_that_was_sampled_for_little_of_the_time_is_not_examined():
    assert "disk" in why(capture(lambda period: None if period else [], disk()))["not_examined"]


@pytest.mark.parametrize("requests, signals, is_timed", [
    (10, [12], True), (30, [12], False), (10, [12, 12], False), (10, [13], False)])
def test_signals_time_requests_only_if_each_has_its_own(requests, signals, is_timed):
    answer = report(capture(lambda _: [ring(requests=requests)], disk(ports="12"), signals=signals),
                    "disk")
    assert [(row["requests"], row["max_ns"]) for row in answer.get("timed", [])] == [
        (80, 25 * MS - 3 * US)] * is_timed
