"""What people type works as typed: at the stock xentrace, from the man pages, and the recipes."""

import contextlib
import re
import time

import pytest
from boots import BOOTS
from host import ALL_EVENTS, read_json, summary, tags
from manual import MAN_PAGES, find_man_examples, read_man_page, read_recipes
from recordings import lend_libxml2
from stock_reader import xenalyze
from stream import Capture
from tiers import browsing, nginx
from xenlab import Disk

SCHED, PV = 0x2, 0x20
EMULATED_LEAST_HZ = 1e9
USUAL_NOTES = {"armed", "recorded", "filter-in-dom0", "waiting", "break-not-halted",
               "break-already-run"}
BOOTS_OF_PAGES = {"xentrail-nodes.1": "agents", "xentrail-flows.1": "network",
                  "xentrail-explain.1": "network", "xentrail-break.1": "shop"}


def check_capture(host, result, name):
    assert result.status == 0
    path = host.fetch(name)
    capture = Capture(path)
    assert summary(result.err) == (len(capture.records), capture.lost)
    assert capture.cpus == {0, 1}
    assert not capture.is_described
    analysis = xenalyze(path)
    for guest in host.guests.values():
        assert f"|-- Domain {guest.domid} --|" in analysis
    host.assert_at_rest()
    return capture


@pytest.mark.parametrize("command, mask", [
    ("xentrace -D -e all -S 256 t", ALL_EVENTS),
    ("xentrace -D -e 0x21000 -S 256 t -s 1000", 0x21000),
    ("xentrace -D -e all -S 256 -M 64M t", ALL_EVENTS),
])
def test_recipe_runs_until_sigint(host, command, mask):
    job = host.start(command)
    job.expect(f"change evtmask to {mask:#x}\n")
    time.sleep(1.5)
    result = job.stop()
    capture = check_capture(host, result, "t")
    assert capture.losses == []
    assert ("Dumping memory buffer.\n" in result.err) == ("-M" in command)
    if mask == ALL_EVENTS:
        assert capture.classes >= {SCHED, PV}
    else:
        assert {event & ~0xFFF for event in capture.events} == {mask}


@pytest.mark.long
def test_recipe_runs_for_30_seconds(host):
    began = time.monotonic()
    result = host.run("xentrace -D -e all -S 256 -T 30 t")
    assert time.monotonic() - began >= 30
    assert check_capture(host, result, "t").cycles > 29 * EMULATED_LEAST_HZ


def test_long_options_work_after_the_file_and_by_prefix(host):
    result = host.run("xentrace t --discard-buffers --evt-mask=sched --c 0x2 --trace-buf-size 1M "
                      "--poll-sleep 20ms --time-interval 0.5 --r 1 --log-thresh 9")
    capture = host.capture("t")
    assert (capture.cpus, capture.classes) == ({1}, {SCHED})
    assert "change evtmask to 0x2f000\nchange cpumask to 0x2\n" in result.err
    assert tags(result.err) == {"no-effect"}


def test_the_same_cpu_mask_is_echoed_as_by_the_stock_tool(host):
    ours, theirs = (host.run(f"{tool} -D -e sched -e hvm -c 1 -T 1 t").err.splitlines()[:2]
                    for tool in ("xentrace", "stock-xentrace"))
    assert ours == theirs


@pytest.mark.parametrize("name", ["", "-"])
def test_stdout_takes_the_capture(host, name):
    result = host.run(f"xentrace -D -T 0.3 {name} | cat >t")
    assert summary(result.err)[0] == len(host.capture("t").records) > 0


def test_a_terminal_is_refused_and_xen_is_left_alone(host):
    result = host.run("lab-terminal xentrace -e sched", check=False)
    assert (result.status, tags(result.out)) == (1, {"terminal"})
    host.assert_at_rest()


def test_a_terminal_shows_a_live_line_and_a_file_does_not(host):
    shown = host.run("lab-terminal xentrail record -T 1.2 t").out
    live, _, last = shown.rpartition("\r\033[K")
    assert live.count(" records, 0 lost, taking ") >= 2
    assert last.startswith("xentrail: wrote ")
    assert "\r" not in host.run("xentrail record -T 0.6 u").err


def test_names_select_exactly_their_subclasses(host):
    host.run("xentrail record -e sched.verbose,PV.entry -T 0.5 t")
    assert {event & ~0xFFF for event in host.capture("t").events} == {0x28000, 0x201000}


def test_a_range_of_one_cpu_is_that_cpu(host):
    host.run("xentrace -D -c 0-0 -T 0.3 t")
    assert host.capture("t").cpus == {0}


def test_a_cpu_beyond_the_host_is_refused_before_the_file_is_touched(host):
    result = host.run("echo precious >t; xentrace -c 1-2 t", check=False)
    assert (result.status, tags(result.err)) == (1, {"bad-cpus"})
    assert host.run("cat t").out == "precious\n"


def test_a_capture_is_private_even_in_an_old_file(host):
    result = host.run("echo >old; chmod 644 old; xentrace -T 0.1 old; xentrace -T 0.1 new; "
                      "stat -c %a old new")
    assert result.out.split() == ["600", "600"]


def test_runstates_agree_with_what_xen_accounts(host):
    def cpu_seconds():
        rows = [line.split() for line in host.run("xl vcpu-list").out.splitlines()[1:]]
        return {row[0]: float(row[5]) for row in rows}

    outer_before = cpu_seconds()
    job = host.begin("xentrail record -e sched.min t")
    inner_before = cpu_seconds()
    time.sleep(2)
    inner_after = cpu_seconds()
    job.stop().checked()
    outer_after = cpu_seconds()

    report = read_json(host.fetch("t"), "report", "runstate")
    states = ("running", "runnable", "blocked", "offline", "unknown")
    for vcpu in report["vcpus"]:
        assert sum(vcpu[f"{state}_ns"] for state in states) == report["duration_ns"]
        assert vcpu["unknown_ns"] == 0
    ran = {vcpu["name"]: vcpu["running_ns"] / 1e9 for vcpu in report["vcpus"]}
    rounding = 0.11
    for name in host.guests:
        assert inner_after[name] - inner_before[name] - rounding <= ran[name]
        assert ran[name] <= outer_after[name] - outer_before[name] + rounding


def with_its_boot(page):
    boot = BOOTS_OF_PAGES.get(page.name, "busy")
    return pytest.param(page, id=page.name, marks=pytest.mark.boot(boot))


@pytest.mark.parametrize("page", map(with_its_boot, MAN_PAGES))
@pytest.mark.long
def test_the_examples_in_the_manual_run(host, page):
    text = read_man_page(page)
    for settings in re.findall(r"^\.Bd .*\n((?:[a-z-]+ = .*\n)+)\.Ed", text, re.MULTILINE):
        host.run(f"echo '{settings}' >agent.conf")
    examples = find_man_examples(page)
    assert examples
    if host.network:
        examples = [f"{lend_libxml2(host)} {example}" for example in examples]
    if host.shop:
        host.shop.start_orders("alice", count=-1)
    with browsing(host.network, **host.guests) if host.network else contextlib.nullcontext():
        for example in examples:
            assert tags(host.run(example).err) <= USUAL_NOTES


def type_in(host, block, before=""):
    """What each command of the block printed."""
    results = [host.run(f"{before} {line}") for line in block]
    assert "no-effect" not in tags("".join(result.err for result in results))
    return [result.out for result in results]


def follow_slow_guest(host, ask, compare, look_inside):
    web = host.guests["web"]
    # Its two vCPUs have one CPU between them.
    web.load("spin", "spin")
    try:
        _, guests, why, _ = type_in(host, ask)
        _, inside = type_in(host, look_inside, lend_libxml2(host))
    finally:
        web.load()
    _, changes = type_in(host, compare)
    assert re.match(rf"web \(domain {web.domid}\) was (pinned|slow because the host was full)", why)
    assert f"web (domain {web.domid})" in guests
    assert "lab-load" in inside
    assert "web" in changes


def follow_slow_disk(host, ask):
    web, disk = host.guests["web"], Disk(host)
    disk.set_delay(50)
    disk.attach(web)
    try:
        web.load("reads")
        _, why, report = type_in(host, ask)
    finally:
        web.load()
        disk.detach(web)
    assert why.startswith(f"web (domain {web.domid}) waited for its disk xvda")
    assert "xvda of web" in report and "time went there" in report


def follow_slow_network(host, ask):
    shop = host.network.connect(host.network.create_guest("shop", rate="2Mb/s"))
    host.start("nc -l -p 9999 -e dd of=/dev/null bs=64k")
    shop.start(f"until nc {host.network.ipv4('dom0')} 9999 </dev/zero; do sleep 0.3; done")
    host.run(f"until [ $(cat /sys/class/net/vif{shop.domid}.0/statistics/rx_bytes) -gt 200000 ]; "
             "do sleep 0.3; done")
    _, why, _ = type_in(host, ask)
    assert re.match(rf"shop \(domain {shop.domid}\) (waited for|got no answer from) its interface",
                    why)
    trace = host.fetch("network.trace")
    rows = {row["name"]: row for row in read_json(trace, "report", "network")["interfaces"]}
    assert rows["shop"]["sent_bytes_per_second"] == pytest.approx(250_000, rel=0.4)
    assert rows["shop"]["busy_share"] > 0.5 > rows["db"]["busy_share"]
    idle = read_json(trace, "why", "db")
    assert idle["verdict"] != "network" and "network" not in idle["not_examined"]


def follow_crash(host, evening, morning):
    shop = host.create_guest("shop").wait_for_boot()
    try:
        type_in(host, evening)
        shop.start("echo c >/proc/sysrq-trigger")
        host.run("until [ -s night.trace.crash1 ]; do sleep 1; done")
        _, _, info, last_events, why = type_in(host, morning)
    finally:
        # The daemon has left our process group, so nothing else would end it.
        host.run("kill $(cat home.pid); while [ -e home.pid ]; do sleep 1; done", check=False)
    assert "Kernel panic" in info
    assert last_events.count("\n") == 20 and " shop " in last_events
    assert f"shop (domain {shop.domid})" in why


def follow_data(host, record, ask):
    command, = record
    with nginx(host.guests["db"]):
        job = host.start(command)
        job.expect("step 6")
        host.guests["web"].run(f"curl -sSI http://{host.network.ipv4('db')}/0")
        job.stop().checked()
    flows, sender = type_in(host, ask, lend_libxml2(host))
    assert "web:curl" in flows and "db:nginx" in flows
    assert "web:curl" in sender and "HEAD /0" in sender


def follow_slow_request(host, record, ask, find):
    command, = record
    url = f"http://{host.network.ipv4('db')}"
    web, db = host.guests["web"], host.guests["db"]
    with nginx(db):
        job = host.start(command)
        job.expect("step 6")
        web.run(f"curl -sSI {url}/0")
        db.run("kill -STOP $(cat nginx.pid)")
        try:
            slow = web.start(f"curl -sSIv {url}/1 2>&1")
            slow.expect("HEAD /1")
            time.sleep(2)
        finally:
            db.run("kill -CONT $(cat nginx.pid)")
        slow.wait()
        job.stop().checked()
    flows, slowest = type_in(host, ask, lend_libxml2(host))
    found, = type_in(host, find, lend_libxml2(host))
    assert flows.index("HEAD /1") < flows.index("HEAD /0")
    assert re.match(r"The request took [\d.]+ s, .* on the way there", slowest)
    assert "HEAD /1" in slowest and "HEAD /0" in found


SCENARIOS = {"A guest is slow": ("agents", follow_slow_guest),
             "Its disk is slow": ("network", follow_slow_disk),
             "Its network is slow": ("network", follow_slow_network),
             "It crashes at night": ("busy", follow_crash),
             "Where did this data come from?": ("network", follow_data),
             "This request was slow": ("network", follow_slow_request)}
LIKE_XENSERVER = [name for name in BOOTS if name.startswith("xenserver-")]


@pytest.mark.parametrize("follow, blocks", [
    pytest.param(SCENARIOS[question][1], blocks, id=f"{SCENARIOS[question][1].__name__}-{boot}",
                 marks=pytest.mark.boot(boot))
    for question, blocks in read_recipes().items()
    for boot in (SCENARIOS[question][0], *LIKE_XENSERVER)])
def test_a_recipe_answers_its_question(host, follow, blocks):
    follow(host, *blocks)
