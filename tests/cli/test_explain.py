"""`explain` on made-up recordings, whose every moment is known. Times here are in ms."""

import random

import pytest

from hooks import COPY, PAUSE, SEND, UNPAUSE
from programs import xentrail
from recordings import MS, START, SWITCH, US, Node, capture
from stream import BLOCKED, IDLE, OFFLINE, RUNNABLE, RUNNING, change, item, loss, packed, window
from traffic import Talker, tcp, udp, unix, write_traffic

DOM0, WEB, DB, BATCH = range(4)
STATES = {"run": RUNNING, "wait": RUNNABLE, "sleep": BLOCKED, "off": OFFLINE}
END = 900


def ns(ms):
    return round(ms * MS)


def talker(name, domain, **facts):
    """With an event at 0, so that the trace begins there even without Xen."""
    node = Talker(name, domain, **facts)
    node.note(0, "up")
    return node


class Xen:
    """Each domain has a CPU of its own number, unless it is told another."""

    def __init__(self):
        self.records = {cpu: [] for cpu in range(6)}

    def add(self, cpu, ms, record, rank=0):
        self.records[cpu].append((ns(ms), rank, record))
        return self

    def vcpu(self, domain, story, vcpu=0, cpu=None, idles=True):
        """It sleeps at first. Then `story` is such as "10 wait, 11 run, 15 sleep"."""
        cpu, old = domain if cpu is None else cpu, BLOCKED
        for ms, word in (step.split() for step in story.split(",")):
            time, new = START + ns(float(ms)), STATES[word]
            self.add(cpu, float(ms), change(time, domain, vcpu, old, new), 3 * (new == RUNNING))
            if idles and RUNNING in (old, new):
                states = (RUNNING, RUNNABLE) if new == RUNNING else (RUNNABLE, RUNNING)
                self.add(cpu, float(ms), change(time, IDLE, cpu, *states), 1 + (new == RUNNING))
            old = new
        return self

    def hook(self, cpu, ms, event, *payload):
        return self.add(cpu, ms, packed(event, START + ns(ms), *payload))

    def signal(self, ms, source, target):
        return self.hook(source, ms, SEND, "HHIHHI", 0, source, 5, 0, target, 6)

    def copy(self, ms, source, target, size=100):
        return self.hook(0, ms, COPY, "HHHHIII", 0, source, target, 3, 1, 1, size)

    def pause(self, ms, event, domain, by):
        return self.hook(0, ms, event, "HHI", domain, by, event == PAUSE)

    def capture(self):
        # A domain that is on no path gives each CPU a record at the start and at the end.
        for cpu in self.records:
            self.vcpu(9, f"0 run, 0.5 sleep, {END - 1} run, {END} sleep", vcpu=cpu, cpu=cpu)
        names = window(0, item(kind="domain", domain=BATCH, name="batch"),
                       item(kind="domain", domain=DOM0, name="Domain-0"))
        return capture(names, *(
            window(cpu, *(record for *_, record in sorted(records, key=lambda each: each[:2])))
            for cpu, records in self.records.items()))


def quiet(web="9 run, 13 sleep", dom0="11.5 wait, 13 run, 17 sleep",
          db="16 wait, 18 run, 30 sleep"):
    xen = Xen()
    for domain, story in (WEB, web), (DOM0, dom0), (DB, db):
        if story:
            xen.vcpu(domain, story)
    return xen


def receive(socket, at, asked, size=10, **moments):
    if "arrived" in moments:
        moments["first_arrived"] = moments["last_arrived"] = moments.pop("arrived")
    socket.receive(ns(at), size, took=ns(at - asked),
                   **{name: ns(at - ms) for name, ms in moments.items()})


PROMPT = dict(at=25, asked=2, arrived=19, woken=19.5, resumed=21)


def message(folder, xen, *more_nodes, nodes=None, connect=tcp, sent=(10, 12), **received):
    nodes = nodes or (talker("web", WEB), talker("db", DB))
    client, server = connect(*nodes)
    client.send(ns(sent[1]), took=ns(sent[1] - sent[0]))
    receive(server, **(received or PROMPT))
    return write_traffic(folder, *nodes, *more_nodes, xen=xen and xen.capture())


def explain(*arguments):
    answer = xentrail("explain", "--message", "--json", *arguments).json
    assert sum(part["duration_ns"] for part in answer["parts"]) == answer["latency_ns"]
    answer["path"] = [(part["node"], "~" * part["estimated"] + part["part"],
                       part["duration_ns"] / MS) for part in answer["parts"]]
    answer["tags"] = {caution["tag"] for caution in answer["cautions"]} - {"no-threads"}
    return answer


def holders(part):
    return [(each.get("name") or each.get("comm") or each["domain"], each["duration_ns"] / MS)
            for each in part["holders"]]


def blamed(answer):
    largest = answer["largest"]
    return largest["node"], largest["part"], largest["duration_ns"] / MS


def test_a_prompt_message_has_each_part_in_order(tmp_path):
    answer = explain(message(tmp_path, quiet()))
    assert answer["path"] == [
        ("web", "call", 2), ("dom0", "~cpu-wait", 1), ("dom0", "~backend", 3),
        ("db", "~cpu-wait", 2), ("db", "~kernel", 1.5), ("db", "scheduling", 1.5),
        ("db", "return", 4)]
    assert holders(answer["parts"][1]) == [(IDLE, 1)]
    assert (answer["clock_bound_ns"], answer["tags"]) == (0, set())


@pytest.mark.parametrize("is_patched", [False, True])
def test_the_way_out_of_the_sender_is_in_its_kernel(tmp_path, is_patched):
    xen = quiet(web="9 run, 11 wait, 12 run, 14 sleep", dom0="12.5 wait, 13 run, 17 sleep")
    if is_patched:
        xen.signal(12.5, WEB, DOM0)
    mark = "" if is_patched else "~"
    assert explain(message(tmp_path, xen, sent=(10, 10.5)))["path"][:3] == [
        ("web", "call", 0.5), ("web", f"{mark}kernel", 1), ("web", f"{mark}cpu-wait", 1)]


def test_the_sends_in_one_packet_arrive_together(tmp_path):
    web, db = talker("web", WEB), talker("db", DB)
    client, server = tcp(web, db)
    for ms in 10, 11, 12:
        client.send(ns(ms))
    receive(server, size=30, **PROMPT)
    out = write_traffic(tmp_path, web, db, xen=quiet().capture())
    answer = explain("--event", "web@0.011", out)
    assert answer["tags"] == set() and ("dom0", "~backend", 3) in answer["path"]


def test_a_server_that_sleeps(tmp_path):
    xen = quiet(db="16 wait, 18 run, 20 sleep, 300 wait, 301 run, 310 sleep")
    out = message(tmp_path, xen, at=306, asked=305, arrived=19, woken=302, resumed=303)
    answer = explain(out)
    assert blamed(answer) == ("db", "asleep", 282)
    assert answer["path"][-3:] == [("db", "scheduling", 1), ("db", "busy", 2), ("db", "return", 1)]
    text = xentrail("explain", out).out
    assert text.startswith("db:server[9] slept while it lay in the socket: 282.00 ms of the")
    assert "in all; the clocks agree to within" in text and "~3.00 ms" in text


def test_waits_for_other_work_while_the_server_sleeps_are_not_blamed(tmp_path):
    xen = quiet(db="16 wait, 18 run, 20 wait, 200 run, 210 sleep, 300 run, 310 sleep")
    answer = explain(message(tmp_path, xen, at=306, asked=305, arrived=19, woken=302, resumed=303))
    assert blamed(answer) == ("db", "asleep", 283)


def test_a_busy_server_and_the_waits_of_its_vcpu(tmp_path):
    xen = quiet(db="3 run, 50 wait, 80 run, 310 sleep")
    answer = explain(message(tmp_path, xen, at=306, asked=305, arrived=19, woken=3, resumed=4))
    assert answer["path"][-4:] == [
        ("db", "~kernel", 2), ("db", "busy", 256), ("db", "cpu-wait", 30), ("db", "return", 1)]


def test_neighbours_that_hog_the_receivers_cpu(tmp_path):
    xen = quiet(db=None).vcpu(DB, "16 wait, 116 run, 130 sleep", idles=False)
    xen.vcpu(BATCH, "5 run, 90 wait", cpu=DB, idles=False)
    xen.vcpu(7, "90 run, 116 sleep", cpu=DB, idles=False)
    out = message(tmp_path, xen, at=120, asked=2, arrived=117, woken=118, resumed=119)
    answer = explain(out)
    assert blamed(answer) == ("db", "cpu-wait", 100)
    assert holders(answer["largest"]) == [("batch", 74), (7, 26)]
    assert answer["verdict"].startswith("db waited for a physical CPU, mostly held by batch: 100.")
    assert "batch for 74.00 ms; held by domain 7 for 26.00 ms" in xentrail("explain", out).out


LATE = dict(at=220, asked=2, arrived=217, woken=218, resumed=219)


def test_dom0_and_the_sender_wait_too(tmp_path):
    xen = quiet("9 run, 11 wait, 61 run, 63 sleep", "61.5 wait, 212 run, 217 sleep",
                "215 run, 230 sleep")
    assert explain(message(tmp_path, xen, sent=(10, 62), **LATE))["path"][:4] == [
        ("web", "call", 2), ("web", "cpu-wait", 50), ("dom0", "~cpu-wait", 150),
        ("dom0", "~backend", 3)]


def test_one_vcpu_of_dom0_wakes_another_while_a_third_waits(tmp_path):
    xen = quiet(dom0="11.5 run, 14 sleep", db="215 run, 230 sleep")
    xen.vcpu(DOM0, "13 wait, 213 run, 216 sleep", vcpu=1, cpu=4)
    xen.vcpu(DOM0, "1 wait, 400 run", vcpu=2, cpu=5)
    assert explain(message(tmp_path, xen, **LATE))["path"][:3] == [
        ("web", "call", 2), ("dom0", "~backend", 3), ("dom0", "~cpu-wait", 200)]


def paused_since(ms):
    return quiet(db=f"{ms} off, 215 wait, 216 run, 230 sleep")


def test_a_paused_receiver(tmp_path):
    answer = explain(message(tmp_path, paused_since(16), **LATE))
    assert blamed(answer) == ("db", "offline", 199) and ("dom0", "~backend", 3) in answer["path"]


@pytest.mark.parametrize("kind, part", [("hvm", "device-model"), ("pv", "offline")])
def test_a_device_models_time_is_not_called_a_cap(tmp_path, kind, part):
    xen = quiet(dom0="11.5 wait, 13 run, 40 sleep", db="16 wait, 18 run, 19 off")
    xen.add(DOM0, 22, change(START + ns(22), DB, 0, STATES["off"], RUNNABLE))
    xen.add(DB, 22.1, change(START + ns(22.1), IDLE, DB, RUNNING, RUNNABLE))
    xen.add(DB, 22.1, change(START + ns(22.1), DB, 0, RUNNABLE, RUNNING), 1)
    xen.add(DB, 30, change(START + ns(30), DB, 0, RUNNING, BLOCKED))
    xen.add(DB, 30, change(START + ns(30), IDLE, DB, RUNNABLE, RUNNING), 1)
    xen.add(DOM0, 0, item(kind="domain", domain=DB, name="db", type=kind))
    folder = message(tmp_path, xen)
    assert ("db", part, 3) in explain(folder)["path"]
    assert "cap" not in xentrail("explain", folder).out


@pytest.mark.parametrize("back, verdict", [(195, ("db", "offline", 179)),
                                           (185, (None, "unaccounted", 195))])
def test_a_receiver_has_a_while_to_catch_up_after_a_pause(tmp_path, back, verdict):
    xen = quiet(db=f"16 off, {back} run, 230 sleep")
    assert blamed(explain(message(tmp_path, xen, **LATE))) == verdict


def with_patches(xen, copies=True):
    xen.signal(11.5, WEB, DOM0).signal(16, DOM0, DB)
    return xen.copy(14, WEB, DOM0).copy(15.5, DOM0, DB) if copies else xen


@pytest.mark.parametrize("copies, backend", [(True, 2.5), (False, 3)])
def test_the_patches_show_the_backend_and_who_paused(tmp_path, copies, backend):
    assert explain(message(tmp_path / "stock", paused_since(3), **LATE))["path"][:3] == [
        ("web", "call", 2), ("dom0", "~cpu-wait", 1), ("db", "~offline", 202)]
    xen = with_patches(paused_since(3), copies).pause(2, PAUSE, DB, 0).pause(215, UNPAUSE, DB, 0)
    if copies:
        xen.copy(210, DOM0, DB)  # a retransmission
    answer = explain(message(tmp_path / "patched", xen, **LATE))
    assert answer["path"][:4] == [("web", "call", 1.5), ("dom0", "cpu-wait", 1.5),
                                  ("dom0", "backend", backend), ("db", "paused", 202 - backend)]
    assert answer["verdict"].startswith("db was paused by Domain-0: ")


@pytest.mark.parametrize("state, part", [("off", "offline"), ("wait", "cpu-wait")])
@pytest.mark.parametrize("copies", [True, False])
def test_the_delivery_that_woke_the_receiver_counts_and_no_retransmission(tmp_path, copies, state,
                                                                          part):
    xen = quiet("9 run, 13 sleep, 149 wait, 150 run, 152 sleep",
                "11.5 wait, 13 run, 17 sleep, 151 run, 155 sleep",
                f"16.5 {state}, 216 run, 230 sleep")
    with_patches(xen, copies).signal(151, WEB, DOM0).signal(154, DOM0, DB)
    if copies:
        xen.copy(152, WEB, DOM0).copy(153, DOM0, DB)
    assert explain(message(tmp_path, xen, **LATE))["path"][:4] == [
        ("web", "call", 1.5), ("dom0", "cpu-wait", 1.5), ("dom0", "backend", 3.5),
        ("db", part, 199.5)]


def test_a_pause_is_its_beginners_and_no_other_domains(tmp_path):
    xen = paused_since(16).pause(14, PAUSE, DB, BATCH).pause(215, UNPAUSE, DB, 0)
    assert holders(explain(message(tmp_path / "a", xen, **LATE))["largest"]) == [("batch", 199)]
    xen = paused_since(16).pause(14, PAUSE, WEB, 0)
    xen.pause(13, PAUSE, DB, 0).pause(14, UNPAUSE, DB, 0)
    assert blamed(explain(message(tmp_path / "b", xen, **LATE))) == ("db", "offline", 199)


def test_only_the_patches_tell_that_the_sender_held_it(tmp_path):
    def xen():
        return quiet("9 run, 13 sleep, 210 run, 213 sleep", "1 run, 400 sleep", "1 run, 400 sleep")

    assert blamed(explain(message(tmp_path / "stock", xen(), **LATE))) == (None, "unaccounted", 195)
    patched = xen().signal(212, WEB, DOM0).copy(213, WEB, DOM0).copy(215, WEB, DB)
    assert explain(message(tmp_path / "patched", patched, **LATE))["path"][:4] == [
        ("web", "call", 2), ("web", "held", 200), ("dom0", "backend", 3), ("db", "kernel", 3)]


def test_time_for_which_all_sleep_is_unaccounted_for(tmp_path):
    xen = quiet(dom0="11.5 run, 14 sleep, 212 run, 217 sleep", db="215 run, 230 sleep")
    answer = explain(message(tmp_path, xen, **LATE))
    assert blamed(answer) == (None, "unaccounted", 200)
    assert answer["verdict"].startswith("The trace does not show where it was")


def switches(*turns):
    """Each is the time, the thread that leaves, whether it sleeps, and the one that comes."""
    names = {0: "swapper/0", 9: "server", 30: "cron\x1b[2J", 31: "backup"}
    node = Node("db", DB, (SWITCH,), run="r2")
    return node.packet(*(node.event(START + ns(ms), old, old, names[old], names[old], old,
                                    1 if sleeps else 0x100, names[new], new)
                         for ms, old, sleeps, new in turns), span=(START, START + ns(END)))


def test_the_threads_that_had_the_vcpu_are_named(tmp_path):
    late = dict(at=200, asked=199, arrived=19, woken=20, resumed=100)
    threads = switches((30, 31, True, 30), (100, 30, False, 9), (110, 9, False, 31),
                       (150, 31, True, 9))
    out = message(tmp_path / "a", quiet(db="16 run, 300 sleep"), threads, **late)
    answer = explain(out)
    assert blamed(answer) == ("db", "scheduling", 120) and ("db", "busy", 59) in answer["path"]
    assert holders(answer["largest"]) == [("cron\x1b[2J", 70), ("backup", 50)]
    assert not answer["cautions"]
    assert "behind cron\\x1b[2J (thread 30)" in xentrail("explain", out).out

    answer = explain(message(tmp_path / "b", quiet(db="16 run, 300 sleep"), **late))
    assert ("db", "scheduling", 80) in answer["path"]
    assert [caution["tag"] for caution in answer["cautions"]] == ["no-threads"]


def test_without_xen_the_guests_parts_remain(tmp_path):
    answer = explain(message(tmp_path, None))
    assert answer["path"] == [("web", "call", 2), (None, "unaccounted", 7), ("db", "kernel", 0.5),
                              ("db", "scheduling", 1.5), ("db", "return", 4)]
    assert answer["tags"] == {"unknown-state"}


def test_a_loss_hides_states_and_discredits_the_patches_records(tmp_path):
    xen = with_patches(paused_since(16)).add(5, 200, loss(START + ns(20), START + ns(200), 7))
    answer = explain(message(tmp_path, xen, **LATE))
    assert answer["largest"]["part"] == "unaccounted" and ("db", "~offline", 15) in answer["path"]
    assert answer["tags"] == {"lost", "unknown-state"}


def test_a_loss_at_another_time_does_not_matter(tmp_path):
    xen = with_patches(paused_since(16)).add(5, 4, loss(START + ns(2), START + ns(4), 7))
    answer = explain(message(tmp_path, xen.add(5, 500, loss(START + ns(400), START + ns(500), 7)),
                             **LATE))
    assert answer["tags"] == set() and ("dom0", "backend", 3) in answer["path"]


def test_unknown_waits_are_not_guessed(tmp_path):
    answer = explain(message(tmp_path / "a", paused_since(16), at=220, asked=2))
    assert answer["path"] == [("web", "call", 2), (None, "unaccounted", 8), ("db", "~offline", 199),
                              ("db", "~cpu-wait", 1)]
    assert answer["tags"] == {"unknown-arrival", "unknown-waking"}
    answer = explain(message(tmp_path / "b", quiet(db="16 run, 300 sleep"), at=220, asked=219))
    assert answer["path"] == [("web", "call", 2), (None, "unaccounted", 207), ("db", "return", 1)]
    answer = explain(message(tmp_path / "c", quiet(), at=25, asked=2, arrived=19))
    assert answer["path"][-1] == ("db", "return", 6) and answer["tags"] == {"unknown-waking"}


def test_each_send_in_one_receive_has_its_own_arrival(tmp_path):
    web, db = talker("web", WEB), talker("db", DB)
    client, server = tcp(web, db, origins=(2**32 - 15, 5))
    for ms in 10, 50, 100:
        client.send(ns(ms))
    receive(server, 300, 299, 30, first_arrived=11, last_arrived=101, woken=298, resumed=299)
    out = write_traffic(tmp_path, web, db, xen=quiet(None, None, None).capture())
    answers = [explain(out, "--event", f"web@{ms / 1000}") for ms in (10, 50, 100)]
    assert [answer["path"][:2] for answer in answers] == [
        [(None, "unaccounted", unknown), ("db", "asleep", asleep)]
        for unknown, asleep in ((1, 287), (51, 197), (1, 197))]
    assert ["unknown-arrival" in answer["tags"] for answer in answers] == [False, True, False]
    assert explain(out)["send"] == answers[0]["send"]

    choices = xentrail("explain", "--json", "--process", "server", out).json["choices"]
    assert [xentrail(*choice["command"].split()[1:], "--json").json["parts"]
            for choice in choices] == [answer["parts"] for answer in answers]


def test_inside_one_guest_dom0_has_no_part(tmp_path):
    xen = quiet(web="9 run, 20 wait, 23 run, 30 sleep")
    out = message(tmp_path, xen, nodes=[talker("web", WEB)], connect=unix,
                  at=25, asked=2, arrived=11, woken=11.5, resumed=24)
    assert explain(out)["path"] == [
        ("web", "call", 1), ("web", "kernel", 0.5), ("web", "scheduling", 9.5),
        ("web", "cpu-wait", 3), ("web", "return", 1)]


def test_dom0_as_either_end(tmp_path):
    nodes = talker("dom0", DOM0), talker("db", DB)
    answer = explain(message(tmp_path / "a", quiet(dom0="9 run, 17 sleep"), nodes=nodes))
    assert answer["path"][:3] == [
        ("dom0", "call", 2), ("dom0", "~backend", 4), ("db", "~cpu-wait", 2)]
    nodes = talker("web", WEB), talker("dom0", DOM0)
    answer = explain(message(tmp_path / "b", quiet(dom0="11 wait, 17 run, 30 sleep"), nodes=nodes))
    assert answer["path"][:4] == [("web", "call", 2), ("dom0", "~cpu-wait", 5),
                                  ("dom0", "~backend", 2), ("dom0", "kernel", 0.5)]


def test_a_receive_that_returns_before_the_senders_call(tmp_path):
    xen = quiet(web="9 run, 12 wait, 500 run, 510 sleep")
    answer = explain(message(tmp_path, xen, sent=(10, 501)))
    assert answer["path"] == explain(message(tmp_path / "prompt", quiet()))["path"]
    assert answer["tags"] == {"overtaken"}


@pytest.mark.parametrize("offset, network", [(0, 7), (-100, -93)])
def test_across_hosts_each_end_keeps_its_own_parts(tmp_path, offset, network):
    web, db = talker("web", WEB), talker("db", DB)
    client, server = tcp(web, db)
    client.send(ns(212), took=ns(2))
    receive(server, **{name: ms + 200 + offset for name, ms in PROMPT.items()})
    write_traffic(tmp_path / "a", web)
    write_traffic(tmp_path / "b", db, host="beta")
    answer = explain(tmp_path / "a", tmp_path / "b")
    assert answer["path"] == [("web", "call", 2), (None, "network", network), ("db", "kernel", 0.5),
                              ("db", "scheduling", 1.5), ("db", "return", 4)]
    assert answer["clock_bound_ns"] is None and "two-hosts" in answer["tags"]
    assert "nothing bounds" in xentrail("explain", tmp_path / "a", tmp_path / "b").out


def test_clocks_that_are_too_coarse_are_owned_up_to(tmp_path):
    def nodes():
        return talker("web", WEB), talker("db", DB, anchors=[(START, START, 2 * MS, "round-trip")])

    answer = explain(message(tmp_path / "a", quiet(), nodes=nodes()))
    assert answer["clock_bound_ns"] >= 2 * MS and "within-bound" in answer["tags"]
    out = message(tmp_path / "b", quiet(), nodes=nodes(), at=9, asked=2, arrived=8)
    answer = explain(out)
    assert (answer["path"], answer["largest"]) == ([(None, "unaccounted", -1)], None)
    assert xentrail("explain", out).out.startswith("The clocks do not put the receive after")


def test_a_link_by_order_is_said_to_be_one(tmp_path):
    web, db = talker("web", WEB), talker("db", DB)
    client, server = udp(web, db)
    for ms in 10, 11:
        client.send(ns(ms))
    receive(server, **PROMPT)
    assert "inferred" in explain(write_traffic(tmp_path, web, db))["tags"]


def reply(folder, xen, *lose_at, sends=(310,)):
    """db has a request at 25, and answers it much later."""
    web, db = talker("web", WEB), talker("db", DB)
    client, server = tcp(web, db)
    client.send(ns(12))
    receive(server, **PROMPT)
    for ms in sends:
        server.send(ns(ms), took=MS)
        receive(client, at=ms + 5, asked=13)
    for ms in lose_at:
        db.lose(ns(ms), 3)
    return "--process", "client", write_traffic(folder, web, db, xen=xen and xen.capture())


@pytest.mark.parametrize("story, part, words", [
    ("30 sleep, 300 wait, 301 run", "asleep", "For 270.00 ms of it, its vCPU slept."),
    ("30 off, 300 wait, 301 run", "offline", "For 270.00 ms of it, it was offline"),
    ("295 wait, 296 run", "busy", "For 283.00 ms of it, its vCPU ran."),
])
def test_a_late_reply_that_travels_quickly_has_a_lead_up(tmp_path, story, part, words):
    place = reply(tmp_path, quiet(db=f"16 wait, 18 run, {story}, 320 sleep"))
    answer = explain(*place)
    lead_up, parts = answer["lead_up"], answer["lead_up"]["parts"]
    assert (answer["latency_ns"], lead_up["receive"]["event"]) == (ns(6), "db@0.025000000")
    assert sum(each["duration_ns"] for each in parts) == lead_up["duration_ns"] == ns(284)
    assert max(parts, key=lambda each: each["duration_ns"])["part"] == part
    line = xentrail("explain", *place).out.splitlines()[1]
    assert "db:server[9] took 284.00 ms from its receive at db@0.025000000" in line
    assert words in line


def test_a_lead_up_needs_a_receive_just_before_and_no_loss_since(tmp_path):
    assert explain(*reply(tmp_path / "a", None))["lead_up"]["parts"][0]["part"] == "unaccounted"
    assert explain(*reply(tmp_path / "b", None, sends=(200, 310)))["lead_up"] is None
    assert explain(*reply(tmp_path / "c", None, 100))["lead_up"] is None
    assert "Before" not in xentrail("explain", *reply(tmp_path / "d", None, sends=(27,))).out


def test_an_empty_range_is_not_taken_for_a_missing_node(tmp_path):
    run = xentrail("explain", "--from", "500ms", message(tmp_path, quiet()))
    assert (run.status, run.tags) == (1, ["no-messages"]) and "in that range" in run.err


def test_what_has_no_message_is_refused(tmp_path):
    web, db = talker("web", WEB), talker("db", DB)
    tcp(web, db)[0].send(MS)
    out = write_traffic(tmp_path / "a", web)
    for options, tag in ([], "no-messages"), (["--event", "web@0.001"], "no-link"):
        run = xentrail("explain", out, *options)
        assert (run.status, run.out, run.tags[-1]) == (1, "", tag)


@pytest.mark.parametrize("seed", range(40))
def test_any_schedule_gives_positive_parts_that_add_up(tmp_path, seed):
    dice = random.Random(seed)
    xen = Xen()
    for cpu, (domain, vcpu) in enumerate([(DOM0, 0), (WEB, 0), (DB, 0), (DOM0, 1), (DB, 1)]):
        state, steps = "sleep", []
        for us in sorted(dice.sample(range(1000, 200_000), dice.randrange(1, 60))):
            state = dice.choice([each for each in STATES if each != state])
            steps.append(f"{us * US / MS} {state}")
        xen.vcpu(domain, ",".join(steps), vcpu, cpu)
    for _ in range(seed % 2 * 8):
        for add in xen.signal, xen.copy:
            add(dice.uniform(1, 200), *dice.choice([(WEB, DOM0), (DOM0, DB)]))
    moments = {name: dice.uniform(1, 190) for name in
               ("first_arrived", "last_arrived", "woken", "resumed") if dice.random() < 0.8}
    out = message(tmp_path, xen, sent=(10, dice.uniform(10, 199)), at=191,
                  asked=dice.uniform(1, 190), **moments)
    answer = explain(out)
    assert answer["latency_ns"] == ns(181)
    for part in answer["parts"]:
        assert sum(each["duration_ns"] for each in part["holders"]) <= part["duration_ns"]
        assert 0 < part["duration_ns"] <= part["last_ns"] - part["first_ns"]
    starts = [part["first_ns"] for part in answer["parts"]]
    assert starts == sorted(starts) and starts[0] == ns(10)


def test_rounding_keeps_the_sum_at_any_clock_rate(tmp_path):
    nodes = talker("web", WEB, clock_khz=2_893_417), talker("db", DB, clock_khz=2_893_417)
    client, server = tcp(*nodes)
    client.send(1_000_003, took=1_001)
    server.receive(9_000_011, took=10_007, first_arrived=900_001, last_arrived=900_001,
                   woken=70_001, resumed=50_003)
    assert len(explain(write_traffic(tmp_path, *nodes, cpu_khz=2_893_417))["parts"]) == 6
