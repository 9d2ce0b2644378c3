"""The filter language, against a plain evaluator, and its messages."""

import fnmatch
import operator
import random

import pytest
from programs import SAMPLES, described, dump, xentrail
from stream import RUNNABLE, RUNNING, Capture, change, item, packed, record, window

COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}
NUMBERS = ["cpu", "vcpu", "domain", "time_ns", "fields.domain", "fields.vcpu", "credit", "count",
           "ran", "leaf", "fields.cpu"]
TEXTS = ["event", "op", "reason", "old", "new", "domain_name"]


def value_of(event, name):
    return event[name] if name in event else event["fields"].get(name.removeprefix("fields."))


class Inventor:
    """Makes a filter's text together with a Python function that means the same."""

    def __init__(self, seed, events):
        self.dice = random.Random(seed)
        self.values = {
            name: sorted({value_of(event, name) for event in events} - {None}, key=str)
            for name in NUMBERS + TEXTS}

    def pick(self, names, kind):
        usable = {name: [value for value in self.values[name] if type(value) is kind]
                  for name in names}
        name = self.dice.choice([name for name in names if usable[name]])
        return name, lambda: self.dice.choice(usable[name])

    def number_test(self):
        name, any_value = self.pick(NUMBERS, int)
        a, b = sorted((any_value(), any_value()))
        c, mask = any_value(), self.dice.getrandbits(4)
        sign, compare = self.dice.choice([*COMPARISONS.items()])
        return name, self.dice.choice([
            (f"{name} {sign} {a}", lambda value: compare(value, a)),
            (f"{hex(a)} {sign} {name}", lambda value: compare(a, value)),
            (f"{name} in {{{a}..{b}, {c}}}", lambda value: a <= value <= b or value == c),
            (f"{name} not in ({a}, {b})", lambda value: value not in (a, b)),
            (f"{name} & {mask}", lambda value: value & mask),
            (f"({name} & {mask}) {sign} 2", lambda value: compare(value & mask, 2)),
        ])

    def text_test(self):
        name, any_value = self.pick(TEXTS, str)
        a, b = any_value(), any_value()
        glob = self.dice.choice([a[:3] + "*", "*" + a[-3:], "?" + a[1:], f"[{a[0]}{b[0]}]*"])
        return name, self.dice.choice([
            (f'{name} == "{a}"', lambda value: value == a),
            (f"{name} != '{a}'", lambda value: value != a),
            (f'{name} in ["{a}", "{b}"]', lambda value: value in (a, b)),
            (f'{name} ~ "{glob}"', lambda value: fnmatch.fnmatchcase(value, glob)),
            (f'{name} !~ "{glob}"', lambda value: not fnmatch.fnmatchcase(value, glob)),
        ])

    def test(self):
        kind = self.dice.randrange(8)
        name, (text, holds) = self.number_test() if kind % 2 else self.text_test()
        if kind < 2:
            return f"{name} == null", lambda event: value_of(event, name) is None
        return text, lambda event: (value := value_of(event, name)) is not None and holds(value)

    def expression(self, depth):
        kind = self.dice.randrange(5) if depth else 0
        if not kind:
            return self.test()
        (a, first), (b, second), (c, third) = (self.expression(depth - 1) for _ in range(3))
        no, both, either = self.dice.choice([("!", "&&", "||"), ("not ", "AND", "or")])
        return [
            (f"{no}({a})", lambda event: not first(event)),
            (f"({a} {both} {b})", lambda event: first(event) and second(event)),
            (f"({a} {either} {b} {both} {c})",
             lambda event: first(event) or (second(event) and third(event))),
            (f"({no}{a} {both} {b} {either} {c})",
             lambda event: (not first(event) and second(event)) or third(event)),
        ][kind - 1]


def test_random_filters_choose_what_a_plain_evaluator_does(tmp_path):
    path = tmp_path / "t"
    path.write_bytes(Capture(SAMPLES / "capture-v1.trace.zst").data)
    lines = xentrail("dump", "--json", path).out.splitlines()
    events = xentrail("dump", "--json", path).json_lines
    inventor, partial = Inventor(1, events), 0
    for turn in range(200):
        text, holds = inventor.expression(turn % 4)
        run = xentrail("dump", "--json", "--filter", text, path)
        expected = [line for line, event in zip(lines, events) if holds(event)]
        assert (run.status, run.out.splitlines()) == (0, expected), (text, run.err)
        partial += 0 < len(expected) < len(lines)
    assert partial > 100


XML = """<events version="1"><event name="mine.job" id="0x0100f001" align="packed">
<field name="title" type="string" size="4"/><field name="share" type="f32"/>
<field name="took" type="u32" unit="us"/><field name="spent" type="u32" unit="cycles"/>
<array name="queue" count="2"><struct><field name="owner" type="domid"/>
<struct name="size"><field name="bytes" type="u16" unit="bytes"/></struct></struct></array>
<field name="mode" type="page_fault_error"/></event></events>"""
JOBS = window(0, item(kind="host", name="h1", cpu_khz=2_000_000),
              item(kind="domain", domain=3, name="db", uuid="ab-cd")) + window(
    1, change(0, 3, 1, RUNNABLE, RUNNING),
    packed(0x0100F001, 3 * 10**9, "4sfIIHHHHI", b"ab", 0.5, 1500, 2000, 3, 2048, 0, 1, 2),
    packed(0x0100F001, 3 * 10**9 + 2, "4sfIIHHHHI", b"full", -1, 2, 5000, 32767, 1, 5, 4096, 6),
    packed(0x81102, 4 * 10**9, "IQ", 10, 0xFFFFFFFF81000000), record(0x0200F00A, None, 9))


@pytest.mark.parametrize("text, chosen", [
    ('domain == "db" && event ~ "hvm.*" && time > 1.5s', [3]),
    ("time > 1.5s", [2, 3, 4]), ("time >= 1500 ms && time < 2s", [1, 2]), ("time == 0", [0]),
    ("time_ns == 1500000001", [2]), ("time <= 3000000000cycles", [0, 1]), ("tsc > 3G", [3, 4]),
    ("took > 1ms", [1]), ("took == 2", [2]), ("took == 1.5ms", [1]), ("spent == 1us", [1]),
    ("spent > took", [2]), ("share > 0.25", [1]), ("share < 0", [2]), ("share == -1", [2]),
    ('title == "ab"', [1]), ('title ~ "f*l"', [2]), ('title == "AB"', []),
    ('queue.owner == "db"', [1]), ('queue[1].owner == "Domain-0"', [1]),
    ('queue[0].owner == "idle"', [2]), ("queue.size.bytes >= 2K", [1, 2]),
    ("fields.queue[1].size.bytes == 4KiB", [2]), ("queue[2].owner", []), ("queue != null", [1, 2]),
    ("queue.owner == domain", [1]), ('mode & "user"', [2]), ('mode == "write"', [1]),
    ("mode & 6 == 6", [2]), ('reason == "CPUID"', [3]), ("reason == 10", [3]),
    ("rip >= 0xffffffff80000000", [3]), ('rip == "0xffffffff81000000"', [3]), ("rip < 0", []),
    ("failed_entry == false", [3]), ('event == "0x0200f00a"', [4]), ("id & 0x02000000", [4]),
    ("words == 9", [4]), ('domain == "3" and domain_uuid == "AB-CD" and vcpu', [0, 1, 2, 3, 4]),
    ('host != "h1" || node != null', []), ("took != 2", [1]), ("not took == 2", [0, 1, 3, 4]),
])
def test_what_a_filter_chooses(tmp_path, text, chosen):
    (tmp_path / "x").write_text(XML)
    events = dump(JOBS, "--events", tmp_path / "x").events
    assert dump(JOBS, "--filter", text, "--events", tmp_path / "x").events == [
        events[at] for at in chosen]


def test_two_filters_must_both_hold():
    assert len(dump(JOBS, "--filter", "time > 1s", "--filter", "time < 2s").events) == 2


@pytest.mark.parametrize("marked, said", [
    ('cpu == 1 && ^domian == "db"', 'no event has a field "domian"; did you mean "domain"?'),
    ("^resaon == 1", 'did you mean "reason"?'),
    ('event == ^"hvm.exti"', 'did you mean "hvm.exit"?'),
    ('event ~ ^"hvn.*"', 'no event matches "hvn.*"'),
    ('op in {"iret", ^"mmu_updat"}', 'did you mean "mmu_update"?'),
    ('error_code & ^"wrte"', 'did you mean "write"?'),
    ("queue.^onwer", 'did you mean "owner"?'), ("took[^0]", "not an array"),
    ("^queue == 1", "fields of its own"), ("domain == ^db", "a text needs quotes"),
    ("cpu ^= 1", 'did you mean "=="?'), ("cpu == 1 ^| cpu == 2", 'did you mean "||"?'),
    ("time > ^1.5", "needs a unit"), ("time > 5^sec", "not a unit"), ("time > 5^m", "not a unit"),
    ("cpu > ^1ms", "is not a time"), ('cpu == ^"one"', "no names"), ("host == ^1", "is a text"),
    ('event > ^"a"', "no order"), ("^share & 1", "has no bits"),
    ("cpu == ^99999999999999999999", "64 bits"), ('title == ^"open', "no closing"),
    ("(cpu == 1^", "where ) should be"), ("cpu == 1 &&^", "where a field or a value should be"),
    ("cpu == 1 ^vcpu == 2", "&& or || should be here"), ("^", "the filter ends"),
    ('title == "é"\t&& ^“x”', "straight quotes"), ('^"cpu" == 1', "needs a field"),
    ("event ~ ^hvm", "a glob in quotes"), ("cpu in ^1", "a set"),
])
def test_an_error_points_at_its_place(tmp_path, marked, said):
    (tmp_path / "x").write_text(XML)
    run = xentrail("dump", "--events", tmp_path / "x", "--filter", marked.replace("^", ""), "none")
    message, shown, pointer = run.err.splitlines()
    assert (run.status, run.out, run.tags[0]) == (2, "", "bad-filter")
    assert f"at column {marked.index('^') + 1}: " in message and said in message
    assert shown[pointer.index("^"):] == marked.partition("^")[2]


def test_nesting_has_a_limit_and_length_has_none():
    assert len(dump(JOBS, "--filter", "(" * 64 + "cpu" + ")" * 64).events) == 5
    assert "limit of 64" in xentrail("dump", "--filter", "!" * 50_000 + "cpu", "absent").err
    assert len(dump(JOBS, "--filter", "cpu == 7 || " * 9000 + "reason").events) == 1


def test_what_the_trace_cannot_answer_is_said():
    run = dump(JOBS, "--filter", 'domain == "bd"')
    assert run.events == [] and "no-such-domain" in run.tags and 'did you mean "db"?' in run.err
    stock = window(0, change(0, 3, 1, RUNNABLE, RUNNING))
    assert "names none; use the number" in dump(stock, "--filter", 'domain == "db"').err
    for text in ('domain ~ "web*"', 'host == "x"', 'domain_uuid == "x"'):
        assert "no-names" in dump(stock, "--filter", text).tags
    timed = xentrail("dump", "--filter", "time > 1s", "-", input=stock)
    assert (timed.status, timed.out) == (1, "") and "--filter needs the clock rate" in timed.err
    unnamed = dump(described() + window(0, packed(0x81102, 1, "IQ", 0, 0)), "--filter",
                   'reason == "cr0_read"')
    assert (unnamed.events, unnamed.tags) == ([], ["needs-vendor"])
