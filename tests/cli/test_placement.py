"""`report placement`: busy siblings, and node affinity."""

import random
from collections import Counter

import pytest
from scheduling import MS, STILL_RUNNING, Host, report
from stream import BLOCKED, IDLE, RUNNING, item, loss, record

TWO_CORES = {"cpu_sockets": "0,0,1,1", "cpu_cores": "0,0,0,0", "cpu_nodes": "0,0,1,1"}


def domains(host, *items, end=100 * MS, **facts):
    return {row["domain"]: row for row in report(
        host.capture(end, *items, **TWO_CORES | facts), "placement")["domains"]}


@pytest.mark.parametrize("seed", range(4))
def test_random_schedules_give_what_counting_each_millisecond_does(seed):
    dice = random.Random(seed)
    host, expected = Host(4), Counter()
    for ms in range(300):
        for cpu in range(4):
            who = dice.choice([(IDLE, cpu), (1, cpu), (2, cpu)])
            if dice.random() < 0.2 and who != host.running[cpu]:
                host.run(ms * MS, cpu, who, leaving=BLOCKED)
        for cpu, (domain, _) in enumerate(host.running):
            expected[domain] += domain != IDLE and host.running[cpu ^ 1][0] != IDLE
    assert {domain: (row["sibling_busy_ns"], row["sibling_unknown_ns"])
            for domain, row in domains(host, end=300 * MS).items()} == {
        domain: (expected[domain] * MS, 0) for domain in (1, 2)}


def test_a_sibling_that_only_a_later_record_names_counts():
    host = Host(4)
    host.records[1], host.running[1], host.states[2, 0] = [], (2, 0), RUNNING
    host.states[IDLE, 1] = 1
    host.run(10 * MS, 0, (1, 0))
    host.run(30 * MS, 0, leaving=BLOCKED)
    host.run(60 * MS, 1, leaving=BLOCKED)
    assert [row["sibling_busy_ns"] for row in domains(host).values()] == [20 * MS] * 2


def test_a_sibling_that_lost_records_is_unknown():
    host = Host(4)
    host.run(0, 1, (2, 0))
    host.run(10 * MS, 0, (1, 0))
    host.run(30 * MS, 0, leaving=BLOCKED)
    host.records[1] += [loss(5 * MS, 50 * MS, 9), record(STILL_RUNNING, 60 * MS, 2 << 16)]
    row = domains(host)[1]
    assert (row["sibling_busy_ns"], row["sibling_unknown_ns"]) == (None, row["running_ns"])


@pytest.mark.parametrize("facts, busy", [
    ({"online_cpus": "0", "cpu_mask": "0-3"}, 0),
    ({"online_cpus": "0-3", "cpu_mask": "0"}, None),
    ({"cpu_cores": "-,-,-,-"}, None)])
def test_a_sibling_that_is_offline_is_not_busy_and_an_untraced_one_is_unknown(facts, busy):
    host = Host(1)
    host.run(10 * MS, 0, (1, 0))
    host.run(30 * MS, 0, leaving=BLOCKED)
    assert domains(host, cpu_count=4, **facts)[1]["sibling_busy_ns"] == busy


@pytest.mark.parametrize("facts, outside", [
    ({"node_affinity": "0"}, 30 * MS), ({"node_affinity": "1"}, 10 * MS),
    ({"node_affinity": "0,1"}, None), ({}, None),
    ({"node_affinity": "0", "node_affinity_changed": 1}, None)])
def test_time_outside_the_node_affinity_is_known_only_for_a_lasting_choice(facts, outside):
    host = Host(4)
    for cpu, begin, end in (0, 10, 20), (2, 30, 60):
        host.run(begin * MS, cpu, (1, 0))
        host.run(end * MS, cpu, leaving=BLOCKED)
    assert domains(host, item(kind="domain", domain=1, **facts))[1]["outside_ns"] == outside
