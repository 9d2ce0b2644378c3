"""`sender` and `explain` on stored recordings of real guests, with delays planted in them."""

from collections import Counter

import pytest
from host import read_json
from programs import SAMPLES
from talk import (DAWDLER, DELAY_MS, FEW, HOGGED, PAUSED, SLEEPER, TCP6, TIERS, UDP4, Talk, blamed,
                  port_of, unpack)

MS = 1_000_000
HOG_MS = 400


def open_sample(name, tmp_path_factory):
    return Talk(unpack(SAMPLES / f"messages/{name}.tar.zst", tmp_path_factory.mktemp(name)))


@pytest.fixture
def variety(tmp_path_factory):
    return open_sample("variety", tmp_path_factory)


@pytest.fixture
def delays(tmp_path_factory):
    return open_sample("delays", tmp_path_factory)


def test_a_reply_is_followed_back_through_all_tiers_to_its_request(variety):
    replies = [link for link in variety.on(TIERS) if link["receive"]["node"] == "dom0"]
    serials = []
    for reply in replies:
        steps = read_json(variety.path, "sender", "--follow", "--event",
                          reply["receive"]["event"])["steps"]
        sends = [send for step in steps for send in step["others"]]
        assert [send["node"] for send in sends] == ["web", "db", "web", "dom0"]
        assert [send["payload"][5] for send in sends] == [3, 2, 1, 0]  # a cell's hop
        assert len({send["payload"][0] for send in sends}) == 1
        assert all(any((frame["file"] or "").endswith("tier.c") for frame in send["stack"])
                   for send in sends)
        serials.append(sends[0]["payload"][0])
    assert set(serials) == set(range(FEW))


def test_prompt_messages_pass_through_the_backend_and_are_accounted_for(variety):
    answers = [variety.explain(link) for port in (TCP6, UDP4, TIERS) for link in variety.on(port)]
    spent = Counter()
    for answer in answers:
        spent.update({part["part"]: part["duration_ns"] for part in answer["parts"]})
    assert min(spent[part] for part in ("call", "backend", "kernel", "scheduling", "return")) > 0
    assert spent["unaccounted"] < spent.total() / 4
    assert spent["offline"] < spent.total() / 10


def test_a_server_that_sleeps_over_a_request_is_blamed_for_the_late_reply(delays):
    reply = min((link for link in delays.on(DAWDLER) if link["send"]["node"] == "db"),
                key=lambda link: link["send"]["time_ns"])
    lead_up = delays.explain(reply)["lead_up"]
    assert lead_up["duration_ns"] > 0.9 * DELAY_MS * MS
    assert max(lead_up["parts"], key=lambda part: part["duration_ns"])["part"] == "asleep"


def test_a_neighbour_that_hogs_the_receivers_cpu_is_blamed(delays):
    answers = [delays.explain(link) for link in delays.on(HOGGED)
               if link["receive"]["node"] == "db"]
    # The first may find db still awake, and a busy emulator may hold any up for longer elsewhere.
    hogged_ones = [each for each in answers if blamed(each) == ("db", "receiver", "cpu-wait")]
    assert len(hogged_ones) > len(answers) / 2
    assert max(each["largest"]["duration_ns"] for each in hogged_ones) > HOG_MS * MS / 2
    assert {each["largest"]["holders"][0]["name"] for each in hogged_ones} == {"batch"}


def test_a_paused_receiver_is_blamed(delays):
    answer = delays.explain_slowest_request(PAUSED)
    assert blamed(answer) == ("db", "receiver", "offline")
    assert answer["largest"]["duration_ns"] > 0.9 * DELAY_MS * MS
    assert answer["largest"]["estimated"] and answer["largest"]["holders"] == []


def test_the_patches_say_who_paused_and_when_the_backend_had_it(tmp_path_factory):
    answer = open_sample("patched-pause", tmp_path_factory).explain_slowest_request(PAUSED)
    assert blamed(answer) == ("db", "receiver", "paused")
    assert answer["largest"]["duration_ns"] > 0.9 * DELAY_MS * MS
    assert [holder["domain"] for holder in answer["largest"]["holders"]] == [0]
    assert "backend" in {part["part"] for part in answer["parts"]}
    assert not any(part["estimated"] for part in answer["parts"])


def test_the_slowest_requests_are_the_planted_ones_and_each_has_its_own_leg(delays):
    found = {}
    for request in delays.totals["slowest_requests"][:3]:
        answer = read_json(delays.path, "explain", "--request", "--event",
                           request["request"]["event"])
        assert answer["response_ns"] > 0.9 * DELAY_MS * MS and not answer["inferred"]
        assert sum(part["duration_ns"] for part in answer["parts"]) == answer["response_ns"]
        largest = max(answer["parts"], key=lambda part: part["duration_ns"])
        found[port_of(request["request"]["remote"])] = largest["leg"], largest["part"]
    assert found == {PAUSED: ("request", "offline"), DAWDLER: ("server", "asleep"),
                     SLEEPER: ("request", "asleep")}
