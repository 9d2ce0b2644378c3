"""Each hook of xen-patches, provoked a known number of times, with and without Xen's assertions."""

import contextlib
import errno
import re
from collections import Counter

import puppet
import pytest
from hooks import (COPY, CRASH, DELIVERY, ENTRY, IPI, LAYOUTS, MAP, NMI, PAUSE, RETURN, SEND,
                   SHUTDOWN, SOFTIRQ, STATE, TSC, UNMAP, UNPAUSE, WAIT, WAITED, fields, select,
                   spelled)
from host import ALL_EVENTS
from stock_reader import xenalyze
from stream import BLOCKED, IDLE, OFFLINE, RUNNABLE, RUNNING, Capture

COUNT = 25
# dom0's vCPUs are pinned, so this chooses both vCPU 1 and CPU 1.
ON_CPU_1 = "taskset 2"

# Masks. Xen combines each class in a mask with each subclass in it.
STATES, LIFECYCLE, WAITS, CALLS = 0x21000, 0x42000, 0x44000, 0x48000
MEMORY, KICKS, CHANNELS, MARKS = 0x10F000, 0x804000, 0x808000, 0x800F000

# From Xen's interface.
XEN, SELF = 0x7FF2, 0x7FF0
MULTICALL, XEN_VERSION, SCHED_OP, EVENT_CHANNEL_OP, HVM_OP, SYSCTL = 13, 17, 29, 32, 34, 35
NO_SUCH_CALL, NO_SUCH_COMMAND = 63, 0x7E57
XENVER_PAGESIZE, EVTCHNOP_SEND, EVTCHNOP_BIND_IPI = 7, 4, 7
SCHEDOP_YIELD, SCHEDOP_SHUTDOWN = 0, 2
POWEROFF, REBOOT, CRASHED = 0, 1, 3
INTERDOMAIN, VIRQ, GUEST_IPI = 3, 5, 6
VIRQ_DOM_EXC, VIRQ_TBUF = 3, 4
PORT_IO, MEMORY_IO = 0, 1
GET_STATE, LOG_STATE, START = 0x5801, 0x5802, 0x5803
NEW_CONTROLS = range(0x5800, 0x5807)
SCHEDULE_SOFTIRQ, TRACE_SOFTIRQ, SOFTIRQS = 3, 6, 12
CALL_FUNCTION_VECTOR = 0xFB
XEN_TEXT = range(0xFFFF82D040000000, 0xFFFF82D080000000)


@pytest.fixture(autouse=True, params=[
    pytest.param("patched-debug", marks=pytest.mark.boot("patched-debug")),
    *(pytest.param(name, marks=[pytest.mark.boot(name), pytest.mark.soak])
      for name in ("patched", "4.20-patched"))])
def on_each_build():
    pass


@pytest.fixture
def make_puppet(host):
    made = []

    def make(script="", **settings):
        made.append(puppet.Puppet(host, script, **settings))
        return made[-1]

    yield make
    for guest in made:
        host.run(f"xl destroy {guest.domid}", check=False)


@contextlib.contextmanager
def recording(host, mask):
    """Gives a list, which has the records once the block has ended."""
    records, name = [], f"hooks-{len(host.jobs.started)}.trace"
    job = host.begin(f"xentrail record -e {mask:#x} -S 2048 /share/{name}")
    yield records
    job.stop().checked()
    capture = Capture(host.share / name)
    assert not capture.losses
    records += capture.records


def numbers_in(text):
    return [int(number) for number in re.findall(r"-?\d+", text)]


def with_next(records, chosen):
    """Each chosen record, and the one after it on its CPU."""
    chosen = set(chosen)
    ordered = sorted(records, key=lambda record: record.cpu)
    return [record for pair in zip(ordered, ordered[1:]) if pair[0] in chosen for record in pair]


def call(vcpu, domain, op, argument, result):
    return [(ENTRY, vcpu, domain, op, argument), (RETURN, vcpu, domain, op, 0, result)]


def assert_preempted_between(records, vcpu, domain, addresses):
    """A yield leaves a softirq pending, so a multicall stops after each one but its last."""
    entries, returns = map(lambda half: list(map(fields, half)), (records[::2], records[1::2]))
    assert entries == [(vcpu, domain, MULTICALL, address) for address in addresses]
    assert [each[:4] for each in returns] == [
        (vcpu, domain, MULTICALL, address != addresses[-1]) for address in addresses]
    assert returns[-1].result == 0


def ends_of(record):
    told = fields(record)
    return {(told.domain, told.port), (told.target, told.target_port) if record.event == SEND
            else (told.source, told.source_port)}


def exchange_events(host, guest, mask):
    with recording(host, mask) as records:
        listener = host.start(f"{ON_CPU_1} lab-provoke listen {guest.domid} {COUNT}")
        port, vcpu = map(int, listener.expect(r"port (\d+) on vCPU (\d+)\n").groups())
        [guest_port] = numbers_in(guest.run(f"lab-provoke ring 0 {port} {COUNT}").out)
        listener.wait().checked()

    ours, theirs = (0, port), (guest.domid, guest_port)
    on_channel = [record for record in select(records, SEND, DELIVERY)
                  if ends_of(record) == {ours, theirs}]
    answer = (DELIVERY, 0, *theirs, 0, INTERDOMAIN, port)
    # Binding delivers once.
    assert spelled(on_channel) == [answer] + COUNT * [
        (SEND, 0, *theirs, vcpu, *ours),
        (DELIVERY, vcpu, *ours, guest.domid, INTERDOMAIN, guest_port),
        (SEND, 1, *ours, 0, *theirs),
        answer]
    return records, select(on_channel, SEND, domain=guest.domid)


def test_events_between_a_pv_guest_and_dom0(host):
    exchange_events(host, host.guests["web"], CHANNELS)


def test_the_events_of_a_64_bit_pvh_guest_lie_within_its_hypercalls(host):
    guest = host.create_guest("hardware", type="pvh", cpus="2").wait_for_boot()
    records, sends = exchange_events(host, guest, CHANNELS | CALLS)
    own = select(records, ENTRY, RETURN, SEND, domain=guest.domid)
    places = [own.index(send) for send in sends]
    assert spelled(own[place + step] for place in places for step in (-1, 1)) == COUNT * call(
        0, guest.domid, EVENT_CHANNEL_OP, EVTCHNOP_SEND, 0)


def test_events_that_a_guest_sends_itself(host, make_puppet):
    guest = make_puppet(f"""
        hypercall {EVENT_CHANNEL_OP}, {EVTCHNOP_BIND_IPI}, binding
        tell port
        .rept {COUNT}
        hypercall {EVENT_CHANNEL_OP}, {EVTCHNOP_SEND}, port
        .endr
        hypercall {EVENT_CHANNEL_OP}, {EVTCHNOP_SEND}, closed_port
        tell
        .data
        binding: .long 0
        port: .long 0
        closed_port: .long 50""")
    with recording(host, CHANNELS) as records:
        guest.run()
    port, refusal = guest.told
    assert refusal == -errno.EINVAL % 2**32
    end = (0, guest.domid, port)
    assert spelled(select(records, SEND, DELIVERY, domain=guest.domid, port=port)) == COUNT * [
        (SEND, *end, *end), (DELIVERY, *end, guest.domid, GUEST_IPI, port)]
    assert len(select(records, SEND, domain=guest.domid)) == COUNT


def borrowed(peer, first, second, count):
    """The records of `lab-provoke borrow`."""
    # A PV Linux maps each grant twice, for the program and for itself.
    return count * [
        *2 * [(MAP, 0, peer, first, 4096, 0)], *2 * [(UNMAP, 0, peer, first, 4096, 0)],
        *2 * [(MAP, 0, peer, second, 4096, 1)], *2 * [(UNMAP, 0, peer, second, 4096, 1)],
        (COPY, 0, peer, 0, 1, first, 0, 100),
        (COPY, 0, 0, peer, 2, 0, second, 200),
        (COPY, 0, peer, peer, 3, first, second, 4096),
    ] + [(COPY, 0, 0, peer, 2, 0, first, 1)]


def test_grants_mapped_unmapped_and_copied(host):
    peer = host.guests["web"].domid
    lender = host.guests["web"].start("lab-provoke lend 0")
    first, second = map(int, lender.expect(r"refs (\d+) (\d+)\n").groups())
    with recording(host, MEMORY) as records:
        host.run(f"lab-provoke borrow {peer} {first} {second} {COUNT}")
    lender.wait().checked()

    assert spelled(select(records, MAP, UNMAP, COPY, domain=0)) == borrowed(
        peer, first, second, COUNT)


CALLS_AND_RESULTS = [(XEN_VERSION, XENVER_PAGESIZE, 4096),
                     (XEN_VERSION, NO_SUCH_COMMAND, -errno.ENOSYS),
                     (NO_SUCH_CALL, 0xFEDCBA98, -errno.ENOSYS)]


def test_pv_hypercalls_and_their_results(host):
    with recording(host, CALLS) as records:
        results = [host.run(f"{ON_CPU_1} lab-provoke call {op} {argument} {COUNT}").out
                   for op, argument, _ in CALLS_AND_RESULTS]
        addresses = numbers_in(host.run(f"{ON_CPU_1} lab-provoke yield 3").out)

    calls = select(records, ENTRY, RETURN, domain=0)
    for (op, argument, result), seen in zip(CALLS_AND_RESULTS, results):
        assert numbers_in(seen) == COUNT * [result]
        entries = select(calls, ENTRY, op=op, argument=argument)
        assert spelled(with_next(calls, entries)) == COUNT * call(1, 0, op, argument, result)
    entries = [entry for entry in select(calls, ENTRY, op=MULTICALL)
               if fields(entry).argument in addresses]
    assert_preempted_between(with_next(calls, entries), 1, 0, addresses)


def test_hvm_hypercalls_and_their_results(host, make_puppet):
    guest = make_puppet("".join(f"""
        .rept {COUNT}
        hypercall {op}, {argument}
        .endr
        tell""" for op, argument, _ in CALLS_AND_RESULTS) + f"""
        tell $yields
        hypercall {MULTICALL}, yields, 3
        .data
        yields: .rept 3
        .long {SCHED_OP}, 0, {SCHEDOP_YIELD}, 0, 0, 0, 0, 0
        .endr""")
    with recording(host, CALLS) as records:
        guest.run()

    *results, yields = guest.told
    assert results == [result % 2**32 for _, _, result in CALLS_AND_RESULTS]
    calls = select(records, ENTRY, RETURN, domain=guest.domid)
    expected = [record for each in CALLS_AND_RESULTS
                for record in COUNT * call(0, guest.domid, *each)]
    assert spelled(calls[:len(expected)]) == expected
    assert_preempted_between(calls[len(expected):], 0, guest.domid,
                             [yields, yields + 32, yields + 64])


def test_a_guest_is_refused_the_new_controls(host, make_puppet):
    guest = make_puppet("".join(f"""
        movl ${command}, command
        hypercall {SYSCTL}, request
        tell""" for command in NEW_CONTROLS) + """
        .data
        request: .long 2, 0x15  # XEN_SYSCTL_tbuf_op, and the interface's version
        command: .fill 128""")
    with recording(host, CALLS | STATES) as records:
        guest.run()
    assert guest.told == len(NEW_CONTROLS) * [-errno.EPERM % 2**32]
    assert [fields(each).result for each in select(records, RETURN, domain=guest.domid)] == (
        len(NEW_CONTROLS) * [-errno.EPERM])
    assert puppet.CPU not in {record.cpu for record in select(records, STATE)}


def test_pauses_are_counted(host):
    domain = host.guests["batch"].domid
    with recording(host, LIFECYCLE) as records:
        host.run(f"lab-provoke pause {domain} {COUNT}")
    assert spelled(select(records, PAUSE, UNPAUSE, SHUTDOWN, CRASH)) == [
        *((PAUSE, domain, 0, count + 1) for count in range(COUNT)),
        *((UNPAUSE, domain, 0, count) for count in reversed(range(COUNT)))]


def shutting_down(reason):
    return f"finish; hypercall {SCHED_OP}, {SCHEDOP_SHUTDOWN}, why; .data; why: .long {reason}"


# Xen crashes a guest that sets HVM_PARAM_VM86_TSS to more than 32 bits.
MISBEHAVING = f"finish; hypercall {HVM_OP}, 0, setting; .data; setting: .long {SELF}, 15, 0, 1"


@pytest.mark.parametrize("script, reason, is_by_toolstack, is_crashed_by_xen", [
    pytest.param(shutting_down(REBOOT), REBOOT, False, False, id="own-reboot"),
    pytest.param(shutting_down(CRASHED), CRASHED, False, False, id="own-crash"),
    pytest.param("", POWEROFF, True, False, id="toolstack"),
    pytest.param(MISBEHAVING, CRASHED, False, True, id="xen")])
def test_an_end_and_who_caused_it(host, make_puppet, script, reason, is_by_toolstack,
                                  is_crashed_by_xen):
    guest = make_puppet(script)
    with recording(host, LIFECYCLE | CHANNELS) as records:
        guest.run()
        if is_by_toolstack:
            host.run(f"lab-provoke shutdown {guest.domid} {reason}")
        host.run(f"until xl list {guest.domid} | grep -q ' [r-][b-]-s'; do :; done", timeout=30)

    by = 0 if is_by_toolstack else guest.domid
    ends = select(records, SHUTDOWN, CRASH)
    assert spelled(ends) == is_crashed_by_xen * [(CRASH, guest.domid, by)] + [
        (SHUTDOWN, guest.domid, by, reason)]
    [notice] = select(records, DELIVERY, kind=VIRQ, source_port=VIRQ_DOM_EXC)
    assert (fields(notice).domain, fields(notice).source) == (0, XEN)
    assert notice.tsc > ends[-1].tsc
    # Xen pauses it for each change to its device model, before the toolstack lets it run.
    *changes, release = spelled(select(records, PAUSE, UNPAUSE))
    assert changes == 2 * [(PAUSE, guest.domid, 0, 2), (UNPAUSE, guest.domid, 0, 1)]
    assert release == (UNPAUSE, guest.domid, 0, 0)


def test_waits_for_a_device_model(host, make_puppet):
    guest = make_puppet(f"""
        .rept {COUNT}
        mov $DEVICE_PORT, %dx
        in %dx, %al
        mov $DEVICE_PORT + 2, %dx
        out %ax, %dx
        mov DEVICE_MEMORY + 8, %eax
        mov %al, DEVICE_MEMORY + 0xfff
        mov $DEVICE_PORT - 1, %dx  # nobody's, so Xen answers
        in %dx, %al
        .endr""")
    with recording(host, WAITS) as records:
        guest.run()

    expected = COUNT * [
        (PORT_IO, 1, 1, puppet.DEVICE_PORT), (PORT_IO, 0, 2, puppet.DEVICE_PORT + 2),
        (MEMORY_IO, 1, 4, puppet.DEVICE_MEMORY + 8),
        (MEMORY_IO, 0, 1, puppet.DEVICE_MEMORY + 0xFFF),
    ] + [(PORT_IO, 0, 1, puppet.LAST_PORT)]
    assert [access[:4] for access in guest.accesses] == expected
    waits = select(records, WAIT, WAITED)
    assert spelled(waits) == [record for access in expected for record in (
        (WAIT, 0, guest.domid, 0, *access), (WAITED, 0, guest.domid))]
    for begin, access, end in zip(waits[::2], guest.accesses, waits[1::2]):
        assert begin.tsc < access.host_tsc < end.tsc


def test_softirqs_and_ipis(host, make_puppet):
    yields = 500
    guest = make_puppet(f".rept {yields}; hypercall {SCHED_OP}, {SCHEDOP_YIELD}; .endr")
    with recording(host, KICKS) as records:
        guest.run()
        # This key has every other CPU read its clock.
        host.run(f"{ON_CPU_1} xl debug-keys {'t' * COUNT}")

    softirqs = Counter((each.cpu, fields(each).number) for each in select(records, SOFTIRQ))
    assert softirqs[puppet.CPU, SCHEDULE_SOFTIRQ] >= yields
    assert all(number < SOFTIRQS for _, number in softirqs)
    ipis = Counter((each.cpu, *fields(each)) for each in select(records, IPI))
    assert ipis[1, CALL_FUNCTION_VECTOR, host.cpus - 1, 0] >= COUNT
    # A CPU that names itself among others is not sent one.
    assert {(targets, first) for cpu, vector, targets, first in ipis
            if cpu == 0 and vector == CALL_FUNCTION_VECTOR} <= {(1, 1), (1, 2), (2, 1)}
    assert all(0 < targets <= host.cpus - first for _, _, targets, first in ipis)


def test_nmis(host):
    with recording(host, KICKS) as records:
        # The first NMIs come in one hypercall, so no softirq can run between them.
        host.run(f"{ON_CPU_1} xl debug-keys {'N' * COUNT}; {ON_CPU_1} xl debug-keys N")
    many, one = select(records, NMI)
    assert [(each.cpu, fields(each).count) for each in (many, one)] == [(1, COUNT), (1, 1)]
    assert records[0].tsc < fields(many).first_tsc < many.tsc < fields(one).first_tsc < one.tsc
    assert fields(many).rip in XEN_TEXT and fields(one).rip in XEN_TEXT


def nmis_taken(host):
    """By CPU, as Xen counts them itself."""
    table = host.run("xl debug-keys n; xl dmesg | tail -n 20").out.split("CPU\tNMI")[-1]
    return Counter({int(cpu): int(count) for cpu, count in re.findall(r"(\d+)\t *(\d+)", table)})


def test_no_nmi_of_a_storm_is_missed_while_its_cpu_is_busy_tracing(host):
    before = nmis_taken(host)
    with recording(host, ALL_EVENTS) as records:
        load = host.start("taskset 1 sh -c 'echo busy; exec lab-load faults'")
        load.expect("busy")
        for _ in range(1000):
            host.qmp("inject-nmi")
        load.kill_group()

    logged = Counter()
    for record in select(records, NMI):
        logged[record.cpu] += fields(record).count
    assert logged == nmis_taken(host) - before
    # The CPU merges those that come while it handles one.
    assert len({fields(record).rip for record in select(records, NMI)}) >= 10


def host_khz(host):
    return int(re.search(r"cpu_mhz *: (\d+\.\d{3})", host.run("xl info").out)[1].replace(".", ""))


def between_marks(records):
    """The records before the first mark, between each two, and after the last."""
    parts = [[]]
    for record in sorted(records, key=lambda record: record.tsc):
        if record.event >> 16 == MARKS >> 16:
            parts.append([])
        else:
            parts[-1].append(record)
    return parts


def test_every_vcpus_state_and_clock_at_the_start_and_on_request(host, make_puppet):
    asleep, paused = make_puppet(), make_puppet(vcpus=2, tsc_mode="always_emulate")
    asleep.run()
    steps = [f"lab-provoke control {LOG_STATE} 0", "lab-tbuf off; lab-tbuf on",
             f"lab-tbuf off; lab-provoke control {START} 0", "lab-tbuf on"]
    script = "; ".join(f"lab-mark 1 -; {step}" for step in steps)
    with recording(host, STATES | MARKS) as records:
        # The rings' owner would otherwise find tracing off, switch it on, and mark a gap.
        host.run("owner=$(pidof xentrail-owner); trap 'kill -CONT $owner' EXIT; "
                 f"kill -STOP $owner; {ON_CPU_1} sh -ec '{script}'")
    at_start, *batches, while_on = between_marks(records)

    native = {(0, 0), (1, 0), (0, asleep.domid), *((0, host.guests[name].domid)
                                                   for name in host.guests)}
    emulated = {(0, paused.domid), (1, paused.domid)}
    idle = {(cpu, IDLE) for cpu in range(host.cpus)}
    assert {fields(each)[:2] for each in select(at_start, STATE)} == native | emulated | idle
    assert len(batches) == 3 and not select(while_on, STATE, TSC)
    khz = host_khz(host)
    for batch in batches:
        assert {record.cpu for record in select(batch, STATE, TSC)} == {1}
        states = [fields(record) for record in select(batch, STATE)]
        assert sorted(state[:2] for state in states) == sorted(native | emulated | idle)
        assert set(states) >= {
            (1, 0, RUNNING, 1), (1, IDLE, RUNNABLE, 1), (2, IDLE, RUNNING, 2),
            (0, asleep.domid, BLOCKED, 2), *((*vcpu, OFFLINE, 2) for vcpu in emulated)}
        clocks = [fields(record) for record in select(batch, TSC)]
        assert sorted(clock[:2] for clock in clocks) == sorted(native | emulated)
        for clock in clocks:
            assert (clock.is_emulated, clock.padding, clock.khz) == (clock[:2] in emulated, 0, khz)
            if clock.domain not in (asleep.domid, paused.domid):
                assert (clock.offset, clock.ratio) == (0, 1 << clock.fraction_bits)


def test_a_guests_tsc_follows_from_the_records_as_it_changes(host, make_puppet):
    write_msr = "mov ${}, %ecx; mov ${}, %edx; xor %eax, %eax; wrmsr".format
    tsc_msr, adjust_msr = 0x10, 0x3B
    guest = make_puppet("; ".join([
        "tell", "tell_tsc", write_msr(adjust_msr, 0x100), "tell_tsc",
        write_msr(tsc_msr, 0x12345678), "tell_tsc", write_msr(tsc_msr, 0), "tell_tsc"]))
    with recording(host, STATES) as records:
        guest.run()

    clocks = select(records, TSC, domain=guest.domid)
    changes = [fields(record) for record in clocks if record.cpu == puppet.CPU]
    first = fields(clocks[0])
    assert len(changes) == 3
    assert (changes[0].offset - first.offset) % 2**64 == 0x100 << 32
    for step, clock in enumerate([first, *changes]):
        before, low, high = guest.accesses[2 * step:2 * step + 3]
        earliest, latest = (
            ((access.host_tsc * clock.ratio >> clock.fraction_bits) + clock.offset) % 2**64
            for access in (before, low))
        assert (clock.vcpu, clock.is_emulated) == (0, 0)
        # In this arithmetic a TSC that has just been set to 0 was a large one before.
        assert 0 < ((high.data << 32 | low.data) - earliest) % 2**64 < (latest - earliest) % 2**64


@pytest.fixture
def loaded(host):
    host.guests["web"].load("faults")
    yield
    host.guests["web"].load()


def test_with_everything_on_nothing_feeds_back_and_the_stock_tools_work(host, loaded):
    # It writes straight from Xen's pages, which /share cannot take.
    host.run("stock-xentrace -D -e all -S 2048 -T 3 everything")
    capture = host.capture("everything")
    assert f"|-- Domain {host.guests['web'].domid} --|" in xenalyze(host.share / "everything")

    hooks = select(capture.records, *LAYOUTS)
    assert {each[0] for each in spelled(hooks)} >= {ENTRY, RETURN, SOFTIRQ, IPI, DELIVERY}
    # Xen calls its reader when a ring becomes half full, and for nothing else.
    half_ring = int(host.run(f"lab-provoke control {GET_STATE} 0").out) * 4096 // 2
    most = len(capture.data) // half_ring + 2 * host.cpus
    assert len(select(hooks, DELIVERY, kind=VIRQ, source_port=VIRQ_TBUF)) <= most
    assert len(select(hooks, SOFTIRQ, number=TRACE_SOFTIRQ)) <= most
    # Nothing runs on CPU 2, so records that caused records would stand out there.
    assert len(capture.on(2)) < len(capture.records) / 100
