"""Breakpoints in a service behind HAProxy, with Debian's gdb. Each scenario leaves it unharmed."""

import re
import shutil
import signal
import subprocess
import time

import pytest
from agents import start_agent, stop_agent, without_vchan
from host import read_events, tags
from recordings import lend_libxml2
from shop import AGENT, UNHARMED, USERS, Customers, Gdb, Store, parse_answers
from xenlab import BUILD
from xenlab.paths import PROJECT

pytestmark = pytest.mark.boot("shop")

BREAK = "xentrail break --on web2"
USUAL = "--process store --at handle_order --user alice"
BALANCED = {"web1", "web2"}
SOURCE = (PROJECT / "tests/programs/store.c").read_text().splitlines()


def line_of(mark):
    return next(number for number, line in enumerate(SOURCE, 1) if f"/* line: {mark} */" in line)


def address_of(function):
    symbols = subprocess.check_output(["nm", BUILD / "store/store"], text=True)
    return "0x" + re.search(rf"(\w+) t {function}$", symbols, re.MULTILINE)[1]


def servers_of(shop, user):
    """Other customers take their turns at the balancer too, so a few orders can all go one way."""
    seen = set()
    for _ in range(6):
        seen.update(shop.order(user, count=4)[user])
        if seen == BALANCED:
            break
    return seen


@pytest.fixture
def end_jobs(host):
    earlier_jobs = len(host.jobs.started)
    return lambda: [job.kill_group() for job in host.jobs.started[earlier_jobs:] if job.running]


@pytest.fixture
def shop(host, end_jobs):
    yield host.shop
    end_jobs()
    assert host.shop.stores[1].find_harm(until_none=True) == UNHARMED


@pytest.fixture
def open_store(shop, end_jobs):
    """Starts more servers in web2, outside the balancer."""
    stores = []

    def start(command):
        stores.append(Store(shop.web2, command, 9000 + len(stores)))
        return stores[-1]
    yield start
    end_jobs()
    harms = [store.find_harm(until_none=True) for store in stores]
    for store in stores:
        store.end()
    assert harms == [UNHARMED] * len(stores)


def set_breakpoint(host, options=USUAL):
    job = host.start(f"{BREAK} {options}")
    job.expect(r"\A\d+\n")
    return job


def await_halt(job):
    """Returns the thread's id."""
    return int(job.expect(r"thread (\d+) of process \d+ has halted")[1])


def attach(host, breakpoint_id=""):
    gdb = Gdb(host)
    gdb.greeting = gdb.ask(f"target remote | xentrail attach {breakpoint_id}")
    return gdb


def values(said):
    return re.findall(r"^\$\d+ = (?:0x\w+ )?(.*)$", said, re.MULTILINE)


def served(orders):
    """Whether each of them has had the right answer."""
    answers = parse_answers(orders.wait().checked().out)
    return all(each and "failed" not in each for each in answers.values())


def watch(customers, **idle):
    """Wait until both servers have answered each user, but for the `idle`. None may fail."""
    wanted = dict.fromkeys(USERS, BALANCED) | idle
    seen = {user: set() for user in USERS}
    deadline = time.monotonic() + 60
    while any(wanted[user] - seen[user] for user in USERS) and time.monotonic() < deadline:
        time.sleep(0.5)
        for user, answers in customers.ask().items():
            seen[user].update(answers)
    assert seen == wanted


def test_alice_is_debugged_while_the_others_are_served(host, shop):
    store, customers = shop.stores[1], Customers(host)
    watch(customers)

    job = set_breakpoint(host)
    tid = await_halt(job)
    assert not any("failed" in answers for answers in customers.ask().values())
    watch(customers, alice=set())
    assert store.find_harm().stopped == [tid]

    gdb = attach(host, job.pid)
    assert re.search(r"handle_order \(order=\S+, customer=\S*1001, discount=\S*0.25\)",
                     gdb.greeting)
    assert values(gdb.ask("print order->user", "print order->amount", "print $_gthread")) == [
        '"alice"', "700", "1"]
    assert f".{tid}" in gdb.ask("info threads")
    assert re.findall(r"^#\d +(?:0x\w+ in )?(\w+)", gdb.ask("backtrace 3"), re.MULTILINE) == [
        "handle_order", "serve_user", "serve"]

    # The others pass all these places meanwhile, and stop at none.
    assert f"{line_of('price')}\t" in gdb.ask("next")
    assert "find_price (amount=700)" in gdb.ask("step")
    assert "Value returned is $4 = 2100" in gdb.ask("finish")
    gdb.ask("break add_tax")
    watch(customers, alice=set())
    assert re.search(r"Breakpoint 1, add_tax \(amount=\S*2100\)", gdb.ask("continue"))
    assert store.find_harm().stopped == [tid]

    gdb.ask("delete")
    for _ in range(6):
        assert values(gdb.ask("continue", "print order->user")) == ['"alice"']
    answers = customers.ask()
    assert answers["alice"] == {"web2": 6}
    assert "failed" not in answers["bob"] + answers["carol"]
    (listed,) = shop.list_breakpoints()
    assert (listed["user"], listed["server"], listed["halts"]) == ("alice", "web2", 7)
    assert listed["passed"] > 12 and listed["missed"] == 0

    gdb.ask("detach")
    host.run(f"xentrail break --delete {job.pid}")
    assert "is deleted" in job.wait().checked().err
    assert shop.list_breakpoints() == []
    watch(customers)


@pytest.mark.long
def test_the_user_is_told_in_every_way_and_halts_at_every_kind_of_place(host, shop, open_store):
    """All at once, in three processes, with new threads in one."""
    store, plain, bare = shop.stores[1], open_store("plain -t"), open_store("bare")
    shop.web2.run("echo dave:x:1004:1004::/:/bin/sh >>/etc/passwd")
    cases = [
        ("alice", store, "--at handle_order --by '*(arg0+8):string'", "handle_order"),
        ("bob", store, "--at handle_order --by arg1:s32 --is 1002", "handle_order"),
        ("carol", store, "--at libtax:add_tax", "add_tax"),
        ("dave", plain, f"--at store.c:{line_of('tax')} --by uid", f"store.c:{line_of('tax')}"),
        ("erin", plain, "--at handle_order", f"store.c:{line_of('first')}"),
        ("frank", bare, f"--at {address_of('handle_order')}", "bare+0x"),
    ]
    jobs = [set_breakpoint(host, f"--no-route --process {server.pid} --user {user} {options}")
            for user, server, options, _ in cases]
    for server in store, plain, bare:
        assert shop.order("grace", "alice2", count=3, store=server) == {
            "grace": {"web2": 3}, "alice2": {"web2": 3}}
    orders = [shop.start_orders(user, store=server) for user, server, _, _ in cases]
    tids = [await_halt(job) for job in jobs]
    assert [sorted(server.find_harm().stopped) for server in (store, plain, bare)] == [
        sorted(tids[:3]), sorted(tids[3:5]), tids[5:]]
    listed = {row["id"]: row for row in shop.list_breakpoints()}
    assert [listed[job.pid]["halted_tid"] for job in jobs] == tids

    gdb = Gdb(host)
    for job, order, (user, server, _, place) in zip(jobs, orders, cases):
        assert order.running
        said = gdb.ask(f"target remote | xentrail attach {job.pid}",
                       "up-silently" if user == "carol" else "frame", "print order->user",
                       "detach", "file")
        if server is bare:
            assert place in listed[job.pid]["where"]
        else:
            assert place in said and values(said)[-1] == f'"{user}"'
        assert served(order)
    for job in jobs:
        job.stop().checked()


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_a_direct_connection_is_told_by_its_peer(host, shop, family):
    store, address = shop.stores[1], getattr(shop.network, family)
    job = set_breakpoint(host, f"{USUAL} --no-route --by peer --is {address('dom0')}")
    assert "alice web2=3 failed=0" in shop.web1.run(
        f"lab-customers -n 3 {address('web2')} {store.port} alice").out
    order = shop.start_orders("bob", store=store, ipv6=family == "ipv6")
    await_halt(job)
    assert "alice: 1 halted, 0 missed; hits of others: 3 passed" in job.stop().checked().err
    assert served(order)


@pytest.mark.long
def test_a_halt_ends_by_itself_and_is_on_the_timeline_of_a_snapshot(host, shop):
    recorder = host.start(
        f"{lend_libxml2(host)} xentrail record -v -M 8M -e sched.min --on web1,web2 "
        "-p 'web2:event:breakpoint.*' "
        """--trigger 'event == "breakpoint.hit" && user == "alice"' out""")
    recorder.expect("step 6")
    job = set_breakpoint(host, f"{USUAL} --timeout 2s")
    assert shop.order("alice", "bob", count=2) == {
        "alice": {"web2": 2}, "bob": {"web1": 1, "web2": 1}}
    recorder.expect(r"triggered by breakpoint.hit in node web2(?s:.*)saved the whole host")
    assert "break-timed-out" in tags(job.stop().checked().err)
    recorder.stop().checked()

    host.run("cp -r out out.snap1 /share/")
    wanted = "--filter", 'event ~ "breakpoint.*"'
    assert read_events(host.share / "out.snap1", *wanted)[0]["event"] == "breakpoint.hit"
    events = read_events(host.share / "out", *wanted)
    assert [(event["event"], event["node"], event["fields"]["breakpoint"]) for event in events] == [
        ("breakpoint.hit", "web2", job.pid), ("breakpoint.release", "web2", job.pid)] * 2
    assert events[0]["fields"]["thread"] == await_halt(job)
    assert events[1]["fields"]["timed_out"] and events[1]["fields"]["held"] >= 2e9


@pytest.mark.long
def test_gdb_is_told_of_a_time_out_and_can_wait_for_the_next_hit(host, shop):
    job = set_breakpoint(host, f"{USUAL} --timeout 8s")
    gdb = attach(host)
    assert "break-not-halted" in tags(gdb.greeting)
    assert shop.stores[1].find_harm().stopped == []
    gdb.tell("continue", "print order->user")
    order = shop.start_orders("alice")
    assert values(gdb.listen()) == ['"alice"']
    assert served(order)
    assert "break-timed-out" in tags(gdb.ask("print *(long *)($sp + 4096)"))

    gdb.tell("continue", "call find_price(1)", "print order->amount", "kill")
    order = shop.start_orders("alice")
    said = gdb.listen()
    assert "break-read-only" in tags(said) and values(said) == ["700"]
    assert served(order)
    job.stop().checked()


def kill_agent_process(shop, name):
    shop.web2.run(f"kill -KILL $(grep -l {name} /proc/[0-9]*/comm | cut -d/ -f3)")


@pytest.mark.parametrize("state", ["armed", "halted"])
@pytest.mark.parametrize("victim", ["gdb", "command", "home", "agent", "holder"])
@pytest.mark.long
def test_the_server_outlives_a_sigkill(host, shop, victim, state):
    store, customers = shop.stores[1], Customers(host)
    options = "--process store --at handle_order --user dave"
    if victim == "home":
        job = host.start("cd /; xentrail home -v")
        job.expect("home is ready")
        host.run(f"{BREAK} {options} --background")
    else:
        job = set_breakpoint(host, options)
    order = gdb = None
    if state == "halted" or victim == "gdb":
        gdb = attach(host)
        gdb.ask("break add_tax")
        gdb.tell("continue", "next")
    if state == "halted":
        order = shop.start_orders("dave")
        assert f"{line_of('price')}\t" in gdb.listen()
    harm = store.find_harm()
    assert harm.changed_bytes > 0 and len(harm.stopped) == (state == "halted")

    if victim == "agent":
        stop_agent(shop.web2, "KILL")
        start_agent(shop.web2, AGENT)
    elif victim == "holder":
        kill_agent_process(shop, "xentrail-holder")
    else:
        (gdb.job if victim == "gdb" else job).stop(signal.SIGKILL)
    assert not order or served(order)
    if victim == "gdb":
        assert len(shop.list_breakpoints()) == 1
        job.stop().checked()
    elif victim in ("agent", "holder"):
        assert job.wait().status == 1 and "agent-died" in tags(job.output)

    assert store.find_harm(until_none=True) == UNHARMED
    assert servers_of(shop, "dave") == BALANCED
    watch(customers)


def test_a_route_outlasts_a_reload_and_a_stale_one_is_cleared(host, shop):
    job = set_breakpoint(host, "--process store --at main --user alice")
    assert (servers_of(shop, "alice"), servers_of(shop, "bob")) == ({"web2"}, BALANCED)
    rival = host.run(f"xentrail break --on web1 {USUAL}", check=False)
    assert (rival.status, tags(rival.err)) == (1, {"route-taken"})
    shop.start_haproxy()
    job.expect("route-renewed")

    # Its child would clear the route at once.
    host.run(f"kill -KILL $(cat /proc/{job.pid}/task/{job.pid}/children)")
    job.stop(signal.SIGKILL)
    assert servers_of(shop, "alice") == {"web2"}
    assert "route-stale" in tags(host.run("xentrail break --list").err)
    assert servers_of(shop, "alice") == BALANCED


def test_a_hook_routes_for_another_balancer(host, shop):
    host.run("""printf '#!/bin/sh\\nprintf "[%%s]" "$@" >>/tmp/calls\\n' >hook; chmod +x hook""")
    job = set_breakpoint(host, "--process store --at main --user 'a $b;' --route-hook ./hook")
    assert host.run("cat calls").out == "[add][a $b;][web2]"
    job.stop().checked()
    assert host.run("cat calls").out == "[add][a $b;][web2][remove][a $b;][web2]"

    host.run("rm calls")
    set_breakpoint(host, "--process store --at main --user a --route-hook ./hook --stall-others"
                   ).stop().checked()
    assert host.run("cat calls").out == "".join(
        f"[{verb}][a][web2]" for verb in ("drain", "add", "undrain", "remove"))

    shutil.copy(PROJECT / "tests/samples/route-v1", host.share)
    host.run("rm calls; cp /share/route-v1 /run/xentrail/routes/1; xentrail break --list")
    assert host.run("cat calls").out == "[remove][alice][web2]"


@pytest.mark.parametrize("way", ["epoll", "poll", "select"])
def test_an_event_loop_is_not_halted_unless_the_user_accepts_it(host, shop, open_store, way):
    store = open_store(f"plain -w {way}")
    options = f"--process {store.pid} --at handle_order --no-route"
    # With no client, it might yet hand each to a thread. Its first hit tells.
    job = set_breakpoint(host, f"{options} --user alice")
    assert shop.order("alice", store=store) == {"alice": {"web2": 1}}
    assert job.wait().status == 1 and "has halted" not in job.output
    assert tags(job.output) == {"break-stalls-others"}

    bob = shop.connect_idly(store)
    tag, said = refusal(host, options)
    assert tag == "break-stalls-others" and "--stall-others" in said

    job = set_breakpoint(host, f"{options} --user alice --stall-others")
    order = shop.start_orders("alice", store=store)
    await_halt(job)
    bob.signal(signal.SIGUSR1)
    time.sleep(2)
    assert "200 OK" not in bob.output
    assert re.search(r"other clients .* were stalled for [\d.]+ s", job.stop().checked().err)
    bob.expect("200 OK")
    assert served(order)


@pytest.mark.parametrize("way", ["accept", "spin"])
def test_a_halt_that_is_seen_to_stall_others_is_ended(host, shop, open_store, way):
    """Neither is ever seen to wait in an event loop."""
    store = open_store(f"plain -w {way}")
    bob = shop.connect_idly(store) if way == "spin" else None
    job = set_breakpoint(host, f"--process {store.pid} --at handle_order --user alice --no-route")
    order = shop.start_orders("alice", store=store)
    await_halt(job)
    if bob:
        bob.signal(signal.SIGUSR1)
        bob.expect("200 OK")
    else:
        assert shop.order("bob", store=store) == {"bob": {"web2": 1}}
    assert job.wait().status == 1 and "have been waiting for a second" in job.output
    assert served(order)


@pytest.mark.parametrize("way", ["accept", "epoll", "poll"])
def test_a_server_with_a_thread_for_each_client_is_not_refused(host, shop, open_store, way):
    store = open_store(f"plain -t -w {way}")
    bob = shop.connect_idly(store) if way == "poll" else None
    job = set_breakpoint(host, f"--process {store.pid} --at handle_order --user alice --no-route")
    order = shop.start_orders("alice", store=store)
    tid = await_halt(job)
    others = host.start(f"lab-customers {shop.network.ipv4('web2')} {store.port} bob carol")
    time.sleep(3)
    if bob:
        bob.signal(signal.SIGUSR1)
        bob.expect("200 OK")
    others.signal(signal.SIGUSR1)
    answers = parse_answers(others.expect(r"(?:.*=.*\n)+told")[0])
    assert [set(each) for each in answers.values()] == [{"web2"}] * 2
    assert store.find_harm().stopped == [tid]
    said = job.stop().checked().err
    assert "stall" not in said and served(order)


def test_the_others_are_drained_for_as_long_as_any_breakpoint_needs_it(host, shop):
    options = "--process store --at main --stall-others"
    first = set_breakpoint(host, f"{options} --user alice")
    second = set_breakpoint(host, f"{options} --user dave")
    assert shop.order("alice", "bob", count=4) == {"alice": {"web2": 4}, "bob": {"web1": 4}}
    first.stop().checked()
    assert shop.order("dave", "bob", count=4) == {"dave": {"web2": 4}, "bob": {"web1": 4}}
    shop.start_haproxy()
    second.expect("route-renewed")
    assert shop.order("bob", count=4) == {"bob": {"web1": 4}}

    # Nobody would be served if the last server were drained too.
    last = host.start(f"xentrail break --on web1 {options} --user erin")
    last.expect(r"(?s)\[not-drained\].*the requests of erin")
    assert shop.order("bob", count=2) == {"bob": {"web1": 2}}
    last.stop().checked()
    second.stop(signal.SIGKILL)
    assert servers_of(shop, "bob") == BALANCED


def test_gdb_is_told_when_the_instruction_at_a_stop_has_already_run(host, shop, open_store):
    store = open_store("plain")
    job = set_breakpoint(host, f"--process {store.pid} --at store.c:{line_of('price')} "
                               "--user alice --no-route")
    order = shop.start_orders("alice", store=store)
    await_halt(job)
    gdb = attach(host)
    pc = re.search(r"= (0x\w+)", gdb.ask("print/x $pc"))[1]
    assert f"the instruction at {pc} has already run" in gdb.greeting
    # `next` passes a trap after the call, and then steps on to where the thread truly is.
    assert tags(gdb.ask("next")) == set()
    said = gdb.ask(f"break {line_of('last')}", "continue")
    assert said.count("[break-already-run]") == 1
    assert tags(gdb.ask("stepi", "detach")) == set()
    assert served(order)
    job.stop().checked()


def refusal(host, options):
    result = host.run(f"{BREAK} --user alice {options}", check=False)
    assert (result.status, result.out) == (1, "")
    (tag,) = tags(result.err)
    return tag, result.err


def test_what_cannot_be_done_gets_a_clear_message(host, shop, open_store):
    bare, deaf = open_store("bare"), open_store("plain -d 100")
    for options, wanted_tag, words in [
        ("--process store --at handle_ordre", "break-no-symbol", 'did you mean "handle_order"'),
        ("--process stor --at main", "break-no-process", 'did you mean "store"'),
        ("--process store --at shop.c:10", "break-no-line", "compiled from a file shop.c"),
        ("--process store --at 0x10", "break-no-code", "is no address in the code"),
        (f"--process {bare.pid} --at handle_order", "break-stripped", "/srv/bare is stripped"),
        (f"--process {bare.pid} --at store.c:60", "break-stripped", "no table of lines"),
        (f"--process {deaf.pid} --at handle_order", "break-cannot-halt", "block SIGURG"),
        ("--process lab-guest --at main", "break-not-allowed", "/usr/bin/lab-guest"),
        ("--process store --at main --server web3", "route-failed", "no server called web3"),
    ]:
        tag, said = refusal(host, options)
        assert tag == wanted_tag and words in said, said
    assert servers_of(shop, "alice") == BALANCED


def test_threads_that_block_the_signal_are_named_and_go_on(host, shop, open_store):
    store = open_store("plain -d 75")
    job = set_breakpoint(host, "--process plain --at handle_order --user alice --timeout 1ms")
    assert "4 of the 5 threads block SIGURG" in job.expect(r".*\[break-cannot-halt\]")[0]
    assert shop.order("alice", count=8, store=store) == {"alice": {"web2": 8}}
    job.expect(r"thread \d+ served alice and was not halted")
    job.stop().checked()


def test_a_process_that_is_being_debugged_is_refused(host, shop):
    store = Store(shop.web2, "plain", 9000, launcher="strace -f -e none")
    tag, said = refusal(host, f"--process {store.pid} --at handle_order")
    tracer = shop.web2.run("pidof strace").out.strip()
    assert shop.order("alice", store=store) == {"alice": {"web2": 1}}
    store.end()
    assert tag == "break-debugged" and f"by process {tracer};" in said


def test_breakpoints_are_off_unless_the_guest_allows_them(host, shop):
    stop_agent(shop.web2)
    start_agent(shop.web2)
    try:
        tag, said = refusal(host, "--process store --at handle_order")
    finally:
        stop_agent(shop.web2)
        start_agent(shop.web2, AGENT)
    assert tag == "break-not-allowed" and '"break ="' in said


def test_a_breakpoint_ends_with_its_process(host, shop):
    store = Store(shop.web2, "plain", 9000)
    job = set_breakpoint(host, "--process plain --at handle_order --user alice")
    shop.start_orders("alice", store=store)
    await_halt(job)
    store.end()
    assert job.wait().status == 1 and "break-process-ended" in tags(job.output)
    assert servers_of(shop, "alice") == BALANCED


@pytest.mark.long
def test_a_guest_that_cannot_grant_pages_is_debugged_through_xenstore(host, shop):
    with without_vchan(shop.web2, AGENT):
        job = set_breakpoint(host)
        orders = shop.start_orders("alice", store=shop.stores[1])
        await_halt(job)
        gdb = attach(host, job.pid)
        assert values(gdb.ask("print order->user")) == ['"alice"']
        gdb.ask("detach")
        assert served(orders)
        job.stop().checked()
