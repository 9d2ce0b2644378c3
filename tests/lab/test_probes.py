"""Every kind of probe, in a real guest, and what the agent leaves behind. See docs/probes.md."""

import shlex
import signal
import time
from collections import defaultdict

import pytest
from agents import LOG, PID_FILE, start_agent, stop_agent
from host import read_events, read_json, tags
from xenlab.kernels import boot_guest_with

pytestmark = pytest.mark.boot("agents")

PROGRAM = "/usr/bin/lab-probed"
TRACEFS = "/sys/kernel/tracing"
LEFTOVERS = f"cat {TRACEFS}/dynamic_events; ls {TRACEFS}/instances"
UNTIL_CLEAN = f'while [ "$({LEFTOVERS})" ]; do sleep 0.2; done'
CALLS = 20
ENOENT, AT_FDCWD = 2, -100


def options(*probes):
    return " ".join(f"-p {shlex.quote(probe)}" for probe in probes)


def begin(host, node, probes):
    job = host.start(f"rm -rf out; xentrail record -v -e sched.min --on {node} {probes} out/")
    job.expect(f"{node}: has started")
    return job


def fetch(host, job):
    host.run(f"cp -r out /share/probes-{job.pid}")
    return host.share / f"probes-{job.pid}"


def fields_by_event(path):
    found = defaultdict(list)
    for event in read_events(path):
        found[event["event"]].append(event["fields"])
    return found


def record(host, node, work, *probes):
    """The fields of the node's events by their names, and what `work` printed in it."""
    job = begin(host, node, options(*probes))
    printed = host.guests[node].run(work).out
    job.stop().checked()
    return fields_by_event(fetch(host, job)), printed


def column(events, name):
    return [event[name] for event in events]


def test_user_probes_see_every_call_with_its_values(host):
    found, printed = record(
        host, "web", f"lab-probed {CALLS}; lab-probed-fixed 3; lab-probed-go 2",
        f"uprobe:{PROGRAM}:probed_weigh(count=arg0, text=arg1:string, weight=*arg2:s64, "
        "label=*(arg2+8):string, negative=arg3:s32, seventh=arg6)",
        f"uretprobe:{PROGRAM}:probed_weigh(result=retval) /result >= 30/",
        "u:lab-probed-fixed:probed_*",
        'uprobe:libc:open(path=arg0:string) /path ~ "/no/*"/',
        f'uprobe:{PROGRAM}-go:"probed_rest"')
    pid, tid = map(int, printed.split()[:2])
    assert pid != tid
    assert found["uprobe.probed_weigh"] == [
        {"tid": tid, "pid": pid, "comm": "caller", "count": count, "text": 'a/b "c"', "weight": 3,
         "label": "label", "negative": -5, "seventh": 7} for count in range(CALLS)]
    assert column(found["uretprobe.probed_weigh"], "result") == list(range(30, 3 * CALLS, 3))
    assert len(found["uprobe.probed_weigh_2"]) == len(found["uprobe.probed_rest"]) == 3
    assert len(found["uprobe.probed_rest_2"]) == 2
    assert column(found["uprobe.open"], "path") == ["/no/such/file"] * (CALLS + 3 + 2)
    assert host.guests["web"].run(LEFTOVERS).out == ""


def check_kernel_probes(host, node):
    """What every kernel can do, whatever it has inlined."""
    mine = '/comm == "caller"/'
    found, _ = record(
        host, node, f"lab-probed {CALLS} 2000",
        f"kprobe:do_sys_openat2(dfd=arg0:s32, path=arg1:ustring) {mine}",
        f"kretprobe:do_sys_openat2(result=retval:s32) {mine}", f"syscall:openat {mine}",
        'tracepoint:sched:sched_switch /prev_comm == "caller"/')
    assert [(event["dfd"], event["path"]) for event in found["kprobe.do_sys_openat2"][:CALLS]] == [
        (AT_FDCWD, "/no/such/file")] * CALLS
    assert column(found["kretprobe.do_sys_openat2"][:CALLS], "result") == [-ENOENT] * CALLS
    assert column(found["tracepoint.syscalls.sys_exit_openat"][:CALLS], "ret") == [-ENOENT] * CALLS
    assert len(found["tracepoint.sched.sched_switch"]) >= CALLS // 2
    assert host.guests[node].run(LEFTOVERS).out == ""


def test_kernel_probes_see_every_call_with_its_values(host):
    mine = '/comm == "caller"/'
    found, printed = record(
        host, "web", f"lab-probed {CALLS} 2000",
        f"kprobe:do_sys_openat2(dfd=arg0:s32, path=arg1:ustring) {mine}",
        f"kprobe:do_filp_open(path=*arg1:string, at=arg1:address) {mine}",
        f"kprobe:do_filp_open+5 {mine}",
        f"kretprobe:do_sys_openat2(result=retval) {mine}",
        f"kprobe:hrtimer_nanosl* {mine}",
        f"syscall:openat {mine}",
        f"syscall:openat(path=arg1:string, at=dfd, result=retval) {mine}",
        'tracepoint:sched:sched_switch /prev_comm == "caller"/',
        'tracepoint:sched:sched_switch /next_comm == "caller" && cpu < 2/',
        'tracepoint:sched:sched_process_e* /comm == "lab-probed"/',
        f"t:sched:sched_switch(who=prev_comm, next=next_pid) {mine}")
    pid, tid = map(int, printed.split())

    def calls(name, *fields):
        events = found[name]
        assert {(event["pid"], event["tid"]) for event in events} == {(pid, tid)}
        # The C library opens files of its own as the thread ends.
        return [tuple(event[field] for field in fields) for event in events[:CALLS]]

    path = "/no/such/file"
    assert calls("kprobe.do_sys_openat2", "dfd", "path") == [(AT_FDCWD, path)] * CALLS
    assert calls("kprobe.do_filp_open", "path") == [(path,)] * CALLS
    assert int(found["kprobe.do_filp_open"][0]["at"], 16) >> 48 == 0xFFFF
    assert len(found["kprobe.do_filp_open_5"]) == len(found["kprobe.do_filp_open"])
    assert calls("kretprobe.do_sys_openat2", "result") == [(-ENOENT,)] * CALLS
    assert len(found["kprobe.hrtimer_nanosleep"]) == CALLS
    assert calls("tracepoint.syscalls.sys_enter_openat", "dfd", "flags") == [(AT_FDCWD, 0)] * CALLS
    assert calls("tracepoint.syscalls.sys_exit_openat", "ret") == [(-ENOENT,)] * CALLS
    assert calls("tracepoint.syscalls.sys_enter_openat_2", "at", "path") == [
        (AT_FDCWD, path)] * CALLS
    assert calls("tracepoint.syscalls.sys_exit_openat_2", "result") == [(-ENOENT,)] * CALLS

    left, came = found["tracepoint.sched.sched_switch"], found["tracepoint.sched.sched_switch_2"]
    assert set(column(left, "prev_pid")) == set(column(came, "next_pid")) == {tid}
    assert min(len(left), len(came)) >= CALLS // 2 and 1 in column(left, "prev_state")
    chosen = found["tracepoint.sched.sched_switch_3"]
    assert column(chosen, "next") == column(left, "next_pid")
    assert set(column(chosen, "who")) == {"caller"}
    started, = found["tracepoint.sched.sched_process_exec"]
    assert (started["filename"], started["arg_pid"]) == (PROGRAM, pid)
    assert column(found["tracepoint.sched.sched_process_exit"], "arg_comm") == ["lab-probed"]
    assert host.guests["web"].run(LEFTOVERS).out == ""


@pytest.mark.long
def test_a_recent_kernel_gives_memory_only_to_a_probe_that_asks_for_it(host):
    guest = boot_guest_with(host, "recent")
    start_agent(guest)
    assert "__buf_val" in guest.run(f"cat {TRACEFS}/events/syscalls/sys_enter_write/format").out
    job = begin(host, "recent", options(
        "syscall:write", "syscall:open*", "tracepoint:syscalls:sys_enter_write",
        "tracepoint:*:sys_enter_[ow][pr]*", "syscall:mkdir(path=arg0:string)"))
    # The agent has told the kernel to copy nothing, and must not depend on that.
    assert guest.run(f"cat {TRACEFS}/instances/*/syscall_user_buf_size").out == "0\n"
    guest.run(f"echo 63 | tee {TRACEFS}/instances/*/syscall_user_buf_size; "
              "echo secret-bytes >secret-name; mkdir asked-for")
    job.stop().checked()
    out = fetch(host, job)
    stored = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"secret" not in stored and b"asked-for" in stored
    assert {event["event"] for event in read_events(out, "--filter", "count == 13")} >= {
        f"tracepoint.syscalls.sys_enter_write{number}" for number in ("", "_2", "_3")}
    refused = host.run("xentrail record --on recent -p 'syscall:write(b=__buf_val)' -T 1 no",
                       check=False)
    assert tags(refused.err) == {"probe-no-field"}


def test_a_kprobe_reads_arguments_from_registers_and_the_stack(host):
    """As on kernels that have no $argN. The two functions are called with the same values."""
    db = host.guests["db"]
    names = ["addr", "len", "prot", "flags", "fd", "off"]
    values = ", ".join(f"{name}=arg{i}:s32" for i, name in enumerate(names))
    job = begin(host, "db", options(
        f'kprobe:ksys_mmap_pgoff({values}) /comm == "lab-probed"/',
        'syscall:mmap /comm == "lab-probed"/',
        'kprobe:do_mmap(list=*arg7) /comm == "lab-probed"/'))
    assert "$arg" not in db.run(f"lab-probed 1; cat {TRACEFS}/dynamic_events").out
    job.stop().checked()
    found = fields_by_event(fetch(host, job))
    calls = found["tracepoint.syscalls.sys_enter_mmap"]
    assert len(calls) > 3 and any(call["off"] for call in calls)
    assert [[probed[name] % 2**32 for name in names]
            for probed in found["kprobe.ksys_mmap_pgoff"]] == [
        [(call[name] >> 12 * (name == "off")) % 2**32 for name in names] for call in calls]
    # The eighth is an empty list, which points to itself in the kernel's stack.
    assert {event["list"] >> 48 for event in found["kprobe.do_mmap"]} == {0xFFFF}


@pytest.mark.parametrize("has_fault", [True, False])
@pytest.mark.long
def test_a_char_pointer_is_read_whole_or_refused(host, has_fault):
    guest = boot_guest_with(host, "faulty") if has_fault else host.guests["db"]
    if has_fault:
        start_agent(guest)
    job = begin(host, guest.name, "--best-effort " + options(
        "syscall:openat(nr=__syscall_nr, at=dfd, path=arg1:string, result=retval) "
        '/comm == "caller"/',
        "tracepoint:syscalls:sys_enter_mount(" + ", ".join(
            f"{name}=arg{i}:ustring" for name, i in dict(dev=0, on=1, fs=2, data=4).items())
        + ", flags=arg3)",
        "tracepoint:rcu:rcu_utilization(what=s:string)"))
    armed = guest.run(f"cat {TRACEFS}/dynamic_events; ls {TRACEFS}/instances").out
    assert ("__x64_sys_openat" in armed) == has_fault and "_check" not in armed
    guest.run("lab-probed 2; mkdir -p there; mount -t tmpfs -o ro,size=8k disk there; umount there")
    said = job.stop().checked().err
    found = fields_by_event(fetch(host, job))
    assert [(event["nr"], event["at"], event["path"])
            for event in found["tracepoint.syscalls.sys_enter_openat"][:2]] == [
        (257, AT_FDCWD, "/no/such/file")] * 2
    assert column(found["tracepoint.syscalls.sys_exit_openat"][:2], "result") == [-ENOENT] * 2
    mount, = found["tracepoint.syscalls.sys_enter_mount"]
    assert [mount[name] for name in ("dev", "on", "fs", "data")] == [
        "disk", "there", "tmpfs", "size=8k"] and mount["flags"] & 0xFF == 1
    texts = set(column(found["tracepoint.rcu.rcu_utilization"], "what"))
    assert ("probe-unsupported" in tags(said)) == has_fault
    assert not texts if has_fault else "Start context switch" in texts
    assert guest.run(LEFTOVERS).out == ""


def test_events_do_not_wait_for_many_probes_to_be_removed(host):
    db = host.guests["db"]
    job = begin(host, "db", "--node-timeout 60 " + options("kprobe:tcp_[a-f]*", "kprobe:ksys_sync"))
    db.run("sync")
    began = time.monotonic()
    job.signal(signal.SIGINT)
    job.expect("db: its data is safely stored")
    stored = time.monotonic()
    assert "db: 1 event " in job.wait().checked().err
    assert stored - began < time.monotonic() - stored
    assert db.run(LEFTOVERS).out == ""


def test_a_probe_that_is_refused_says_why_and_leaves_nothing(host):
    refusals = {
        f"uprobe:{PROGRAM}:probed_wiegh": ("probe-no-symbol", '"probed_weigh"?'),
        "kprobe:vfs_raed": ("probe-no-symbol", '"vfs_read"?'),
        "tracepoint:sched:sched_swtch": ("probe-no-event", '"sched_switch"?'),
        "syscall:openat(f=flgs)": ("probe-no-field", '"flags"?'),
        "kprobe:vfs_read(size=arg2) /sise > 1/": ("bad-filter", '"size"?'),
        f"uretprobe:{PROGRAM}-go:probed_weigh": ("probe-go-return", "Go program"),
        f"uprobe:{PROGRAM}:probed_weigh+1": ("probe-not-allowed", "uprobe-offsets"),
        "uprobe:/init:main": ("probe-not-elf", "not a compiled program"),
        "uprobe:libnothing:main": ("probe-no-file", "whole path"),
        "uprobe:libc:strlen": ("probe-indirect", "chooses"),
        f"uretprobe:{PROGRAM}:_start": ("probe-unsafe", "crash"),
        "kprobe:vfs_read+1": ("probe-failed", "vfs_read"),
        "uprobe:libc:*": ("limit", "narrow it"),
    }
    job = begin(host, "db", "--best-effort " + options(*refusals, "kprobe:vfs_write"))
    armed = host.guests["db"].run(f"cat {TRACEFS}/dynamic_events {TRACEFS}/instances/*/set_event")
    lines = job.stop().checked().err.splitlines()
    for probe, (tag, words) in refusals.items():
        assert any(probe in line and words in line and tags(line) == {tag} for line in lines), probe
    definition, *enabled = armed.out.splitlines()
    assert definition.split()[1] == "vfs_write"
    assert len([event for event in enabled if not event.startswith("task:")]) == 1


def test_it_lists_what_can_be_probed(host):
    def listed(pattern):
        lines = host.run(f"xentrail probes db {shlex.quote(pattern)}").out.splitlines()
        return {line.split()[0]: line for line in lines}

    assert "next_pid:s32" in listed("tracepoint:sched:*")["tracepoint:sched:sched_switch"]
    assert list(listed(f"uprobe:{PROGRAM}:probed*")) == [
        f"uprobe:{PROGRAM}:probed_rest", f"uprobe:{PROGRAM}:probed_weigh"]
    assert {"kprobe:do_sys_openat2", "syscall:openat2",
            "tracepoint:syscalls:sys_exit_openat2"} <= set(listed("*openat2"))


@pytest.fixture
def db(host):
    """Its agent has been stopped, and is back after the scenario."""
    guest = host.guests["db"]
    stop_agent(guest)
    yield guest
    guest.run(f"kill $(cat {PID_FILE}); lab-unlocked /run/xentrail-agent.lock")
    start_agent(guest)


def test_the_static_agent_obeys_its_configuration_and_counts_what_the_kernel_drops(host, db):
    db.run(r"printf 'allow = uprobe\nbuffer-size = 4K\n' >conf")
    start_agent(db, "static-xentrail-agent --config conf")
    assert tags(db.run("xentrail-agent", check=False).err) == {"agent-running"}
    refused = host.run("xentrail record --on db -p kprobe:vfs_read -T 1 no/", check=False)
    assert (refused.status, tags(refused.err)) == (1, {"probe-not-allowed"})

    job = begin(host, "db", options(f"uprobe:{PROGRAM}:probed_rest"))
    db.run("run=$(pidof xentrail-run); kill -STOP $run; lab-probed 1000; kill -CONT $run")
    job.stop().checked()
    node, = read_json(fetch(host, job), "info")["nodes"]
    assert node["events"] and node["lost"]
    # The few records by which the agent follows threads' names count as lost too.
    assert 1000 <= node["events"] + node["lost"] <= 1010


def test_no_probe_outlives_a_kill(host, db):
    card = f"xenstore-read /local/domain/{db.domid}/data/xentrail/agent"
    probes = options("kprobe:vfs_read", f"uprobe:{PROGRAM}:main", "syscall:openat(p=arg1:string)")

    def kill(command):
        job = begin(host, "db", probes)
        assert len(db.run(LEFTOVERS).out.splitlines()) == 4
        db.run(f"{command}; lab-unlocked /run/xentrail-agent.lock")
        job.kill_group()
        return len(db.run(LEFTOVERS).out.splitlines()), host.run(card, check=False).status

    start_agent(db)
    both = f"kill -STOP $(cat {PID_FILE}); kill -KILL $(pidof xentrail-run) $(cat {PID_FILE})"
    assert kill(both) == (0, 1)
    start_agent(db)
    assert kill("all=$(pidof xentrail-agent); kill -STOP $all; kill -KILL $all") == (4, 0)
    start_agent(db)
    assert db.run(LEFTOVERS).out == ""

    job = begin(host, "db", probes)
    db.run(f"kill -KILL $(pidof xentrail-run); {UNTIL_CLEAN}")
    job.kill_group()
    assert "run-died" in tags(db.run(f"cat {LOG}").out)


def test_it_serves_64_calls_at_once_and_only_from_a_home_that_it_accepts(host, db):
    domain = f"/local/domain/{db.domid}"
    calls = " ".join(f"{domain}/xentrail/calls/{i:08x} 1" for i in range(65))
    # A home that was killed may have left a call.
    host.run(f"xenstore-rm {domain}/xentrail/calls", check=False)
    start_agent(db)
    keys = host.run(f"xenstore-write {calls}; until [ $(xenstore-ls {domain}/data/xentrail/c | "
                    "tee keys | grep -c 'ring-ref\\|refused') = 65 ]; do sleep 1; done; "
                    f"xenstore-rm {domain}/xentrail/calls; cat keys").out
    assert keys.count("ring-ref") == 64 and 'refused = "limit ' in keys
    stop_agent(db)

    db.run("echo home = 999 >conf")
    start_agent(db, "xentrail-agent --config conf")
    assert tags(host.run("xentrail probes db", check=False).err) == {"home-refused"}


def test_a_home_that_is_destroyed_leaves_no_probe(host):
    web, admin = host.guests["web"], host.create_guest("admin").wait_for_boot()
    host.run("xentrail grant admin web")
    try:
        admin.start("xentrail record -v --home admin --on web -p kprobe:vfs_read out/").expect(
            "web: has started")
        assert "vfs_read" in web.run(LEFTOVERS).out
        admin.destroy()
        web.run(UNTIL_CLEAN)
    finally:
        host.run("xentrail grant dom0 web")
