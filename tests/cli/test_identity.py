"""Domains as xapi has them: labels that are free text and not unique, and UUIDs that change."""

import json
import shlex

import pytest
from programs import Run, xentrail
from scheduling import CREATE, DESTROY, MS, SECOND, SHUTDOWN, US, Host, take_turns, why
from scripted_agent import Agent
from stream import OFFLINE, RUNNABLE, item
from traffic import Talker, tcp, write_traffic

FIRST = "0a1b2c3d-1111-4222-8333-4e5f6a7b8c9d"
SECOND_UUID = "9d8c7b6a-5555-4666-8777-f0e1d2c3b4a5"
SENDER, RECEIVER = (FIRST[:24] + f"{end:012}" for end in (0, 1))
DESTROYED = "deadbeef-dead-beef-dead-beef00000001"
LABEL = "Web: prod/eu, no. 1 [new]"
REBOOT, SUSPEND = 1, 2


def guest(domain, uuid, name=LABEL, **facts):
    return item(kind="domain", domain=domain, uuid=uuid, vcpus=1,
                **({"name": name} if name else {}), **facts)


def at(seconds):
    return f"2025-01-01T00:00:{seconds:06.3f}Z"


def two_guests(*items, **host):
    items = items or (guest(1, FIRST), guest(2, SECOND_UUID))
    return take_turns().capture(100 * MS, *items, **host)


def lists_both(text, first=1, second=2):
    return (f"domain {first} ({FIRST}) or domain {second} ({SECOND_UUID}); "
            "give the id or the UUID") in text


def test_why_takes_a_label_or_a_uuid():
    data = two_guests(guest(1, FIRST), guest(2, SECOND_UUID, "Web"))
    assert [why(data, word)["domain"] for word in (LABEL, FIRST.upper(), "Web", SECOND_UUID)] == [
        1, 1, 2, 2]


def test_twins_are_listed_and_neither_is_taken(tmp_path):
    data = two_guests(guest(1, FIRST, "a, b"), guest(2, SECOND_UUID, "a, b"))
    (tmp_path / "map").write_text("ffffffff81000000 T start\n")
    for words in ["why", "a, b"], ["report", "runstate", f"--symbols=a, b={tmp_path}/map"]:
        run = xentrail(*words, "-", input=data)
        assert (run.status, run.out, run.tags) == (1, "", ["several-domains"])
        assert lists_both(run.err)
    assert [why(data, word)["domain"] for word in (FIRST, SECOND_UUID, 1)] == [1, 2, 1]


def test_many_twins_are_not_all_listed():
    twins = [guest(number, f"{number:08}{FIRST[8:]}") for number in range(1, 200)]
    run = xentrail("why", LABEL, "-", input=two_guests(*twins))
    assert run.tags == ["several-domains"] and ") or others; give the id or the UUID" in run.err


@pytest.mark.parametrize("ended, status", [(1, 0), (9, 1)])
def test_of_guests_that_had_a_name_in_turn_the_last_is_taken_with_a_note(ended, status):
    data = two_guests(guest(1, FIRST, ended=at(ended)), guest(2, SECOND_UUID, created=at(2)))
    run = xentrail("why", "--json", LABEL, "-", input=data)
    assert run.status == status and "several-domains" in run.tags and lists_both(run.err)
    assert status or run.json["domain"] == 2


def test_a_slash_in_a_label_is_no_host(tmp_path):
    (tmp_path / "a").write_bytes(two_guests(guest(1, FIRST), name="a"))
    (tmp_path / "b").write_bytes(two_guests(guest(2, SECOND_UUID, "db"), name="b"))
    for word in LABEL, f"a/{LABEL}", f"a/{FIRST}":
        answer = xentrail("why", "--json", word, tmp_path / "a", tmp_path / "b").json
        assert (answer["host"], answer["domain"]) == ("a", 1)

    (tmp_path / "b").write_bytes(two_guests(guest(2, SECOND_UUID), name="b"))
    run = xentrail("why", LABEL, tmp_path / "a", tmp_path / "b")
    assert run.tags[-1] == "several-hosts" and lists_both(run.err, "a/1", "b/2")


def chosen(data, text):
    run = xentrail("dump", "--json", "--filter", text, "-", input=data)
    return {event["domain"] for event in run.json_lines}, run


def test_a_filter_takes_a_uuid_and_says_when_it_chooses_twins():
    data = two_guests()
    for text, domains in [
            (f'domain == "{FIRST.upper()}"', {1}), (f'domain_uuid == "{SECOND_UUID}"', {2}),
            (f'domain in ("{SECOND_UUID}", 9)', {2}), (f'domain != "{FIRST}" && domain < 9', {2})]:
        found, run = chosen(data, text)
        assert (found, run.tags) == (domains, [])
    found, run = chosen(data, f'domain == "{LABEL}"')
    assert (found, run.tags) == ({1, 2}, ["several-domains"]) and lists_both(run.err)
    found, run = chosen(data, f'domain == "{RECEIVER}"')
    assert (found, run.tags[0]) == (set(), "no-such-domain")

    changes = chosen(data, f'fields.domain == "{FIRST}"')[1].json_lines
    assert changes and changes == chosen(data, "fields.domain == 1")[1].json_lines


def write_talkers(folder, second_name):
    """Both guests receive from a third in the same nanosecond."""
    db = Talker("db", 3)
    talkers = Talker(LABEL, 1, uuid=FIRST), Talker(second_name, 2, uuid=SECOND_UUID, run="r2")
    for number, talker in enumerate(talkers):
        client, server = tcp(talker, db, (1000 + 5000 * number, 900_000 + 5000 * number))
        server.send((10 + number) * MS, 10 + number)
        client.receive(20 * MS, 10 + number)
    return write_traffic(folder, *talkers, db)


def test_a_process_and_an_event_are_found_by_a_label_or_a_uuid(tmp_path):
    folder = write_talkers(tmp_path / "r", "Web")
    for place, size in [
            (f"--process={LABEL}:client", 10), ("--process=Web:client", 11),
            (f"--process={SECOND_UUID}:client", 11), ("--process=1:client", 10),
            (f"--event={LABEL}@0.01", 10), (f"--event={SECOND_UUID}@0.01", 11)]:
        assert xentrail("explain", "--json", place, folder).json["bytes"] == size
    run = xentrail("dump", "--json", "--filter", f'node == "{SECOND_UUID}"', folder)
    assert ([event["node"] for event in run.json_lines], run.tags) == (["Web"], [])


def test_twin_nodes_are_listed_with_commands_that_tell_them_apart(tmp_path):
    folder = write_talkers(tmp_path / "r", LABEL)
    run = xentrail("explain", f"--process={LABEL}:client", folder)
    assert (run.status, run.tags) == (1, ["several-domains"]) and lists_both(run.err)
    run = xentrail("explain", "--json", f"--event={LABEL}@0.01", folder)
    choices = json.loads(run.out)["choices"]
    assert sorted(xentrail(*shlex.split(each["command"])[1:], "--json").json["bytes"]
                  for each in choices) == [10, 11]


@pytest.fixture
def home(guests, tmp_path):
    return lambda *words: Run("fake-xentrail", *words, env=guests.env, cwd=tmp_path)


@pytest.fixture
def record(home):
    return lambda *words: home("record", "--home=home", "-T20ms", "-r0", *words, "out")


def recorded(tmp_path):
    answer = xentrail("info", "--json", tmp_path / "out").json
    assert answer["is_complete"]
    return sorted(node["domain"] for node in answer["nodes"])


@pytest.mark.parametrize("words, domains", [
    (["--on", LABEL], [2]), (["--on", f"db, {LABEL} ,4"], [2, 3, 4]),
    (["--on", f"{SECOND_UUID.upper()},{FIRST}"], [2, 3]), (["--on", "web [ab]"], [4]),
    (["--on", "web [a]"], [5]), (["--on", "db", "--on", "web a"], [3, 5]),
    (["-p", f"{LABEL}:kprobe:g"], [2]), (["-p", f"{SECOND_UUID}:kprobe:g"], [3])])
def test_on_and_probes_take_labels_and_uuids(guests, record, tmp_path, words, domains):
    for name, uuid in (LABEL, FIRST), ("db", SECOND_UUID), ("web [ab]", ""), ("web a", ""):
        guests.add(name, Agent(), uuid)
    guests.add("db,web a")
    run = record("-p", "kprobe:f", *words)
    assert run.status == 0, run.err
    assert recorded(tmp_path) == domains


def test_a_label_that_is_also_a_list_is_refused(guests, record):
    for name in "web", "db", "web,db":
        guests.add(name, Agent())
    run = record("-p", "kprobe:f", "--on", "web,db")
    assert (run.status, run.tags) == (1, ["several-domains"]) and "domain 4" in run.err


def test_no_command_calls_one_of_two_twins(guests, home, record, tmp_path):
    agents = [guests.add(LABEL, Agent(), uuid) for uuid in (FIRST, SECOND_UUID)]
    for run in (record("--on", LABEL, "-p", "kprobe:f"), record("-p", f"{LABEL}:kprobe:f"),
                home("probes", LABEL), home("nodes", LABEL)):
        assert (run.status, run.tags) == (1, ["several-domains"]) and lists_both(run.err, 2, 3)
    assert not any(agent.kinds() for agent in agents)
    assert record("--on", "Web*", "-p", "kprobe:f").status == 0
    assert recorded(tmp_path) == [2, 3]


def test_a_receiver_is_no_twin_of_its_sender(guests, record, tmp_path):
    guests.add(LABEL, uuid=RECEIVER)
    guests.add(LABEL, Agent(), FIRST)
    assert record("--on", LABEL, "-p", "kprobe:f").status == 0
    assert recorded(tmp_path) == [3]


def hand_over(reason, *items):
    """Domain 1 stops after a second, and domain 2 runs from two seconds later."""
    host = Host(2)
    host.run(0, 1, (0, 0))
    host.run(0, 0, (1, 0))
    host.log(SECOND, 0, SHUTDOWN, 1, 0, reason)
    host.run(SECOND, 0, leaving=OFFLINE)
    host.log(1200 * MS, 1, DESTROY, 1)
    host.log(2 * SECOND, 1, CREATE, 2)
    host.states[2, 0] = OFFLINE
    host.move(3 * SECOND - US, (2, 0), RUNNABLE, cpu=1)
    host.run(3 * SECOND, 0, (2, 0))
    return host.capture(10 * SECOND, *items)


@pytest.mark.parametrize("reason, items", [
    (SUSPEND, [guest(1, FIRST), guest(2, RECEIVER, created=at(0.5)),
               guest(1, FIRST, ended=at(1.1)), guest(1, SENDER, created=at(1.1)),
               guest(1, SENDER, created=at(1.1), ended=at(1.2)),
               guest(1, DESTROYED, None, created=at(1.2), ended=at(1.2)),
               guest(2, RECEIVER, created=at(0.5), ended=at(3)), guest(2, FIRST, created=at(3))]),
    (SUSPEND, [guest(1, FIRST), guest(2, RECEIVER)]),
    (SUSPEND, [guest(1, SENDER), guest(2, FIRST)]),
    (REBOOT, [guest(1, FIRST, ended=at(1.2)),
              guest(1, DESTROYED, None, created=at(1.2), ended=at(1.2)), guest(2, FIRST)])])
def test_a_guest_stays_one_while_its_uuid_changes(reason, items):
    data = hand_over(reason, *items)
    for word in LABEL, FIRST:
        run = xentrail("why", "--json", word, "-", input=data)
        assert (run.json["verdict"], run.json["down_ns"], run.json["uuid"], run.tags) == (
            "restarted", 2 * SECOND, FIRST, [])
    assert len(xentrail("why", "--json", "-", input=data).json["guests"]) == 2
    assert chosen(data, f'domain_uuid == "{FIRST}"')[0] == {1, 2}
    assert [(each["domain"], each["name"])
            for each in xentrail("info", "--json", "-", input=data).json["domains"]] == [
        (1, LABEL), (2, LABEL)]


@pytest.mark.parametrize("items", [
    [guest(1, SECOND_UUID), guest(2, RECEIVER)],
    [guest(1, FIRST, "other"), guest(2, RECEIVER)],
    [guest(1, FIRST), guest(2, FIRST[:24] + "123456789abc")],
    [guest(1, FIRST[:24] + "000000000002"), guest(2, RECEIVER)],
    [guest(1, FIRST), guest(2, RECEIVER), guest(3, FIRST[:24] + "123456789abc")],
    [guest(1, DESTROYED), guest(2, DESTROYED[:-1] + "2")],
    [guest(number, f"00000000-0000-0000-0000-{number - 1:012}") for number in (1, 2)]])
def test_two_guests_are_not_joined(items):
    data = hand_over(SUSPEND, *items)
    assert why(data, 2)["verdict"] == "served"
    assert len(xentrail("why", "--json", "-", input=data).json["guests"]) == 1 + len(items)


def test_an_id_that_passes_to_another_guest_is_two_domains():
    data = two_guests(guest(1, FIRST), guest(1, SECOND_UUID[:24] + f"{1:012}"))
    assert len(xentrail("info", "--json", "-", input=data).json["domains"]) == 2


def test_a_guest_is_followed_to_a_host_that_knows_only_its_temporary_uuid(tmp_path):
    (tmp_path / "a").write_bytes(two_guests(guest(1, FIRST), guest(1, SENDER), name="a"))
    (tmp_path / "b").write_bytes(two_guests(guest(2, RECEIVER, created=at(0)), name="b"))
    for word in LABEL, FIRST:
        answers = xentrail("why", "--json", word, tmp_path / "b", tmp_path / "a").json_lines
        assert [(each["host"], each["domain"], each["uuid"]) for each in answers] == [
            ("a", 1, FIRST), ("b", 2, FIRST)]
