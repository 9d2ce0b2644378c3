"""Labels, twins and changing UUIDs, with xenstore and Xen treated as xapi treats them."""

import json
import shlex
import struct

import pytest
from host import read_json, tags

pytestmark = pytest.mark.boot("agents")

LABEL = "Web: prod, no. 1"
QUOTED = shlex.quote(LABEL)
FIRST = "0a1b2c3d-1111-4222-8333-4e5f6a7b8c9d"
SECOND = "9d8c7b6a-5555-4666-8777-f0e1d2c3b4a5"
SENDER, RECEIVER = (FIRST[:24] + f"{end:012}" for end in (0, 1))


def relabel(host, domid, label=LABEL):
    host.run(f"xenstore-write /local/domain/{domid}/name {shlex.quote(label)}")


@pytest.fixture
def create(host):
    """Makes a domain that never runs."""
    made = []

    def create(uuid, label=LABEL):
        name = f"new-{len(made)}"
        made.append(int(host.run(
            f"""xl create -q -p -e /dev/null 'name="{name}";type="pv";kernel="/guest/vmlinux";"""
            f"""memory=160;uuid="{uuid}"' && id=$(xl domid {name}) && """
            f"xenstore-write /local/domain/$id/name {shlex.quote(label)} /libxl/$id/type PV && "
            "echo $id").out))
        return made[-1]

    yield create
    host.run("; ".join(f"xl destroy {domid}" for domid in made), check=False)


def chosen(host, words):
    host.run(f"xentrail record -e sched.min {words} -T 0.1 --force t")
    described = host.info("t")
    return sorted(map(int, described["host"]["chosen_ids"].split(","))), described


def test_domain_takes_labels_and_uuids_and_refuses_twins(host, create):
    web = host.guests["web"].domid
    first = create(FIRST)
    ids, described = chosen(host, f"--domain web,{QUOTED} --domain dom0")
    assert ids == [0, web, first]
    assert [(each["name"], each["type"]) for each in described["domains"]
            if each["domain"] == first] == [(LABEL, "pv")]

    second = create(SECOND)
    refused = host.run(f"xentrail record --domain {QUOTED} -T 0.1 u", check=False)
    assert (refused.status, tags(refused.err)) == (1, {"several-domains"})
    assert f"domain {first} ({FIRST}) or domain {second} ({SECOND})" in refused.err
    assert chosen(host, f"--domain {SECOND.upper()}")[0] == [second]


def test_agents_are_called_and_granted_by_uuid(host):
    web, db = host.guests["web"], host.guests["db"]
    uuids = {node["name"]: node["uuid"]
             for node in json.loads(host.run("xentrail nodes --json").out)}
    record = "xentrail record -r 0 -T 0.2"
    assert host.run(f"xentrail grant {uuids['db']} {uuids['web']}").err == ""
    try:
        db.run(f"{record} --home {uuids['db']} -p {uuids['web']}:kprobe:ksys_sync out")
        db.run("rm -r out")
        assert tags(db.run(f"{record} --home {uuids['web']} -p web:kprobe:ksys_sync out",
                           check=False).err) == {"not-home"}
    finally:
        host.run(f"xentrail grant dom0 {uuids['web']}")

    try:
        relabel(host, web.domid)
        host.run(f"{record} --on {QUOTED} -p {QUOTED}:kprobe:ksys_sync /share/labelled")
        relabel(host, db.domid)
        for command in (f"{record} --on {QUOTED} --threads out", f"xentrail grant dom0 {QUOTED}",
                        f"xentrail break --on {QUOTED} --process p --at f --user arg1 --no-route"):
            refused = host.run(command, check=False)
            assert tags(refused.err) == {"several-domains"}, refused.err
            assert uuids["web"] in refused.err and uuids["db"] in refused.err
    finally:
        relabel(host, web.domid, "web")
        relabel(host, db.domid, "db")
    assert [(node["name"], node["uuid"])
            for node in read_json(host.share / "labelled", "info")["nodes"]] == [
        (LABEL, uuids["web"])]


def test_a_migration_within_the_host_is_one_guest_and_no_end(host, create):
    def announce(number):
        """The watcher looks at all domains whenever one comes or goes."""
        host.run(f"xl destroy {create(f'{number}{SECOND[1:]}', f'passer-{number}')}")
        job.expect(rf"to moved\.end{number};")

    sender, receiver = create(FIRST), create(RECEIVER)
    host.run(f"xenstore-write /vm/{RECEIVER}/final-uuid {FIRST}")
    assert chosen(host, f"--domain {QUOTED}")[0] == [sender, receiver]

    job = host.begin(f"xentrail record -e sched.min --on-crash --domain {FIRST} moved")
    host.run(f"lab-uuid {sender} {SENDER}; xenstore-write /vm/{SENDER}/origin-uuid {FIRST}; "
             f"lab-uuid {receiver} {FIRST}; xenstore-rm /vm/{RECEIVER}")
    announce(1)
    host.run(f"lab-uuid {sender} deadbeef-dead-beef-dead-beef0000{sender:04x}")
    announce(2)
    host.run(f"xl destroy {sender}; xenstore-rm /vm/{SENDER}")
    job.expect(r"to moved\.end3;")
    job.stop().checked()

    # A reader would mend temporary UUIDs, so look at what was written.
    words = host.capture("moved").described_words
    written = struct.pack(f"<{len(words)}I", *words).decode()
    assert FIRST in written and not any(uuid in written for uuid in (SENDER, RECEIVER, "deadbeef"))
    assert [(each["domain"], "created" in each, "ended" in each)
            for each in host.info("moved")["domains"] if each.get("uuid") == FIRST] == [
        (sender, False, True), (receiver, False, False)]
    crash, = [each for each in host.info("moved.end3")["crashes"] if each["domain"] == sender]
    assert (crash["name"], crash["uuid"]) == (LABEL, FIRST)


def test_one_twins_end_is_no_repeat_of_the_others(host, create):
    twins = create(FIRST), create(SECOND)
    job = host.begin("xentrail record -e sched.min --on-crash t")
    for number, domid in enumerate(twins, 1):
        host.run(f"xl destroy {domid}")
        job.expect(rf"to t\.end{number};")
    job.stop().checked()
    for number, uuid in enumerate((FIRST, SECOND), 1):
        assert [each["uuid"] for each in host.info(f"t.end{number}")["crashes"]] == [uuid]
