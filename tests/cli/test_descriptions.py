"""The language of descriptions, --events, and xentrail-gen."""

import csv
import json
import random
import re
import subprocess

import pytest
from programs import PROJECT, SAMPLES, Run, described, dump, xentrail
from stream import Capture, old_record, packed, record, window

ID = 0x0100F001
SCHEMA = PROJECT / "formats/events/events.xsd"
EXAMPLE = re.search(r"```xml\n(.*?)```", (PROJECT / "docs/descriptions.md").read_text(), re.S)[1]
EXAMPLE_CAPTURE = described() + window(0, packed(ID, 1, "HhIQ", 3, -2, 1, 1500))


def gen(*arguments):
    return Run("xentrail-gen", *arguments)


def is_valid(*paths):
    return subprocess.run(["xmllint", "--noout", "--nonet", "--schema", SCHEMA, *paths],
                          capture_output=True, check=False).returncode == 0


def event_xml(members, types="", attributes=""):
    return (f'<events version="1">{types}\n<event name="e" id="{ID}" {attributes}>\n{members}\n'
            "</event></events>")


@pytest.fixture
def xml(tmp_path):
    def write(text, name="mine.xml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name
    return write


def test_the_manuals_example_decodes_a_private_event(xml):
    run = xentrail("dump", "--events", xml(EXAMPLE), "-", input=EXAMPLE_CAPTURE)
    assert run.out.split()[3:] == ["mine.balance", "domain=3", "load=-2", "verdict=moved",
                                   "took=1.5us"]
    assert run.err == "" and is_valid(xml(EXAMPLE))


TYPES = """
<enum name="kind" type="s8"><value name="none" value="-1"/><value name="some" value="1"/></enum>
<flags name="mode" type="u16"><flag name="read" bit="0"/><flag name="write" bit="1"/></flags>
<struct name="pair"><field name="a" type="u8"/><field name="b" type="s16"/></struct>
<typedef name="port" type="u16" show="hex"/>"""
TAGGED = """<field name="k" type="kind"/><union name="u" tag="k">
<case value="none"/><case value="some 7"><field name="p" type="pair"/></case>
<default><field name="x" type="u8"/></default></union>"""


@pytest.mark.parametrize("members, payload, fields, text", [
    ('<field name="a" type="u3"/><field name="b" type="s5"/><field name="c" type="s24"/>'
     '<field name="d" type="u1"/><field name="e" type="s63"/>',
     ("IQ", 5 | 0x1F << 3 | 0x800000 << 8, 1 | 1 << 63),
     {"a": 5, "b": -1, "c": -2**23, "d": 1, "e": -2**62}, f"a=5 b=-1 c=-8388608 d=1 e={-2**62}"),
    ('<field name="a" type="f32"/><field name="b" type="f64" unit="ms"/>'
     '<field name="c" type="f32"/>',
     ("f4xdf", 0.1, -2.5e-9, float("nan")), {"a": 0.1, "b": -2.5e-9, "c": "nan"},
     "a=0.1 b=-2.5e-09ms c=nan"),
    ('<field name="a" type="mode"/><field name="b" type="mode"/><field name="c" type="port"/>'
     '<field name="d" type="bool"/><field name="e" type="kind"/>', ("HHHBb", 0x13, 0, 0xCF8, 2, -1),
     {"a": ["read", "write", "0x10"], "b": [], "c": 0xCF8, "d": True, "e": "none"},
     "a=read|write|0x10 b=0 c=0xcf8 d=true e=none"),
    ('<field name="a" type="string"/><field name="b" type="string" size="4"/>'
     '<field name="n" type="u8" hidden="true"/><field name="c" type="string" length="n"/>'
     '<field name="d" type="string" length="*"/>',
     ("3s4sB2s5s", b"hi", b"full", 2, b"xy", b'\x1b"\xff'),
     {"a": "hi", "b": "full", "c": "xy", "d": '\x1b"\\xff'},
     r'a="hi" b="full" c="xy" d="\x1b\"\xff"'),
    ('<field name="a" type="u8"/><field name="b" type="long"/><field name="c" type="pointer"/>',
     ("B7xqQ", 1, -1, 2**63), {"a": 1, "b": -1, "c": "0x8000000000000000"},
     "a=1 b=-1 c=0x8000000000000000"),
    (TAGGED, ("b", -1), {"k": "none", "u": {}}, "k=none u={}"),
    (TAGGED, ("bxBxh", 7, 2, -3), {"k": 7, "u": {"p": {"a": 2, "b": -3}}}, "k=7 u={p={a=2 b=-3}}"),
    (TAGGED, ("bB", 9, 4), {"k": 9, "u": {"x": 4}}, "k=9 u={x=4}"),
    ('<field name="n" type="u8"/><array name="rows" count="2"><struct><field name="k" type="kind"/>'
     '<union tag="k"><case value="some"><sequence name="cells" length="n">'
     '<array count="2" type="u4"/></sequence></case><default/></union></struct></array>',
     ("BbBBb", 2, 1, 0x21, 0x43, -1),
     {"n": 2, "rows": [{"k": "some", "cells": [[1, 2], [3, 4]]}, {"k": "none"}]},
     "n=2 rows=[{k=some cells=[[1,2],[3,4]]},{k=none}]"),
    ('<field name="n" type="u32"/><sequence name="s" length="n" type="u32"/>', ("II", 2**32 - 1, 5),
     {"words": [2**32 - 1, 5]}, "words=[0xffffffff,0x5]"),
    ('<field name="low" type="u8" id-bits="0-3"/><pad bytes="2"/><field name="op" type="hypercall" '
     'bits="16"/>', ("HH", 9, 23), {"low": 1, "op": "iret"}, "low=1 op=iret"),
])
def test_every_type_is_decoded(xml, members, payload, fields, text):
    path = xml(event_xml(members, TYPES))
    assert is_valid(path)
    data = described() + window(0, packed(ID, 1, *payload))
    assert dump(data, "--events", path).events[0]["fields"] == fields
    assert xentrail("dump", "--events", path, "-", input=data).out.split(None, 4)[4] == text + "\n"
    row, = csv.DictReader(xentrail("dump", "--csv", "--events", path, "-", input=data).out.split())
    assert json.loads(row["fields"]) == fields


def test_long_is_as_wide_as_on_the_host(xml):
    path = xml(event_xml('<field name="a" type="long"/><array name="b" type="size_t" count="4"/>'))
    for size, bits in ((36, 32), (60, 64)):
        run = dump(old_record(size, "<", 0, 1, ID, 2**bits - 1, 1, 2, 3, 4), "--events", path)
        assert run.events[0]["fields"] == {"a": -1, "b": [1, 2, 3, 4]}


def invent_member(dice, name, depth):
    """Returns its XML, its C, its value, and its initialiser."""
    bits, sign = dice.choice([8, 8, 16, 16, 32, 64]), dice.choice("us")
    c_type, kind = f"{'u' * (sign == 'u')}int{bits}_t", dice.randrange(4 + (depth < 2))

    def number(width):
        return dice.getrandbits(width) - (2**(width - 1) if sign == "s" else 0)

    if kind == 4:
        members, c_text, value, initialiser = invent_structure(dice, depth + 1)
        return f'<struct name="{name}" {members}</struct>', f"{c_text} {name};", value, initialiser
    if kind == 3:
        values = [number(bits) for _ in range(dice.randint(1, 3))]
        return (f'<array name="{name}" type="{sign}{bits}" count="{len(values)}"/>',
                f"{c_type} {name}[{len(values)}];", values,
                "{" + ",".join(f"{value % 2**64}ULL" for value in values) + "}")
    width = dice.randint(1, bits) if kind else None
    value = number(width or bits)
    return (f'<field name="{name}" type="{sign}{bits}"' + (f' bits="{width}"/>' if width else "/>"),
            f"{c_type} {name}{f':{width}' if width else ''};", value, f"{value % 2**64}ULL")


def invent_structure(dice, depth):
    is_packed = dice.random() < 0.4
    names = [f"m{at}" for at in range(dice.randint(1, 4))]
    members, c_texts, values, initialisers = zip(*(invent_member(dice, name, depth)
                                                   for name in names))
    return (f'align="{"packed" if is_packed else "natural"}">' + "".join(members),
            f"struct {'__attribute__((packed))' * is_packed} {{ {' '.join(c_texts)} }}",
            dict(zip(names, values)), "{" + ",".join(initialisers) + "}")


def test_random_structures_lie_as_the_c_compiler_lays_them(xml, tmp_path):
    dice = random.Random(1)
    invented = [invent_structure(dice, 0) for _ in range(600)]
    source = "#include <stdint.h>\n#include <stdio.h>\nint main(void) {\n" + "".join(
        f"static {c_text} s{at} = {initialiser}; putchar(sizeof s{at} > 28 ? 0 : sizeof s{at});"
        f"if (sizeof s{at} <= 28) fwrite(&s{at}, sizeof s{at}, 1, stdout);\n"
        for at, (_, c_text, _, initialiser) in enumerate(invented)) + "}"
    subprocess.run(["cc", "-w", "-xc", "-", "-o", tmp_path / "lay"], input=source.encode(),
                   capture_output=True, check=True)
    laid = subprocess.run([tmp_path / "lay"], capture_output=True, check=True).stdout

    records, expected = [], []
    for at, (_, _, value, _) in enumerate(invented):
        size, laid = laid[0], laid[1:]
        if size:
            records.append(packed(ID + at, at, f"{size}s", laid[:size]))
            expected.append(value)
        laid = laid[size:]
    path = xml('<events version="1">' + "".join(
        f'<event name="e{at}" id="{ID + at}" {members}</event>\n'
        for at, (members, *_) in enumerate(invented)) + "</events>")
    events = dump(window(0, *records), "--events", path).events
    assert [event["fields"] for event in events] == expected and len(expected) > 400


def test_a_later_file_takes_over_an_id_and_uses_earlier_types(xml):
    first = xml('<events version="1"><typedef name="small" type="u8"/></events>', "first.xml")
    second = xml('<events version="1"><event name="mine.mark" id="0x0800f007">'
                 '<field name="a" type="small"/></event></events>')
    data = window(0, record(0x0800F007, 1, 5), record(0x0800F008, 2, 5))
    events = dump(data, "--events", first, "--events", second).events
    assert [event["event"] for event in events] == ["mine.mark", "guest"]


DECLARED = '<?xml version="1.0" encoding="UTF-8"?>\n' + EXAMPLE


@pytest.mark.parametrize("text", [
    b"\xef\xbb\xbf" + DECLARED.replace("\n", "\r\n").encode(), DECLARED.encode("utf-16"),
    "\n \n" + DECLARED.replace("  ", "\t").replace("\n", " \n\n"),
    EXAMPLE.replace("0x0100f001", " 0X0100F001 ").replace("u16", "U16").replace("<field", "<FIELD")
    .replace("unit=", "Unit=").replace('"ns"', '"NS"'),
    EXAMPLE.replace("<events", '<!-- mine --><events xsi:noNamespaceSchemaLocation="events.xsd" '
                    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'),
])
def test_an_ordinary_variation_reads_like_the_clean_file(xml, text):
    expected = dump(EXAMPLE_CAPTURE, "--events", xml(EXAMPLE)).out
    run = dump(EXAMPLE_CAPTURE, "--events", xml(text))
    assert (run.out, run.err) == (expected, "")


FIELD = '<field name="a" type="u8"/>'


@pytest.mark.parametrize("text, line, said", [
    (event_xml('<field name="a" type="u65"/>'), 3, 'no type "u65"'),
    (event_xml('<field name="a" type="runstat"/>'), 3, 'did you mean "runstate"?'),
    ("\r\n\r\n" + event_xml('<feild name="a" type="u8"/>'), 5, 'did you mean "field"?'),
    (event_xml('<field name="a" tpye="u8"/>'), 3, 'did you mean "type"?'),
    (event_xml('<field type="u8"/>'), 3, 'needs the attribute "name"'),
    (event_xml('<field name="a b" type="u8"/>'), 3, "cannot be a name"),
    (event_xml('<field name="a" type="u8" bits="9"/>'), 3, "from 1 to 8"),
    (event_xml('<field name="a" type="f32" show="hex"/>'), 3, "only for integers"),
    (event_xml('<field name="a" type="u8" unit="feet"/>'), 3, "must be one of: ns"),
    (event_xml(FIELD + "\n" + FIELD), 4, 'already a member "a"'),
    (event_xml(f'{FIELD}<union tag="a"><default>{FIELD}</default></union>'), 3, "already a member"),
    (event_xml(f'<field name="t" type="u8"/><union tag="t"><default>{FIELD}</default></union>\n'
               + FIELD), 4, "already a member"),
    (event_xml('<field name="count" type="u8"/><sequence name="s" length="cuont" type="u8"/>'), 3,
     'did you mean "count"?'),
    (event_xml('<field name="a" type="runstate"/><union tag="a"><case value="runing"/></union>'), 3,
     'did you mean "running"?'),
    (event_xml('<array name="a" type="u64" count="9000"/>'), 3, "limit of 65536 bytes"),
    (event_xml('<struct name="s">' * 65 + FIELD + "</struct>" * 65), 3, "limit of 64"),
    (event_xml(FIELD + '<array name="b" count="2"><sequence length="a" type="u8"/></array>'), 3,
     "must always take room"),
    (event_xml("", '<struct name="t0"><field name="a" type="u1" id-bits="0"/></struct>' + "".join(
        f'<struct name="t{at + 1}"><field name="a" type="t{at}"/><field name="b" type="t{at}"/>'
        "</struct>" for at in range(60))), 1, "limit of 65536 members"),
    (event_xml("", '<enum name="k" type="u8"><value name="a" value="256"/></enum>'), 1, "not fit"),
    (event_xml("", f'<event name="other" id="{ID}"/>'), 2, '"other" already has the id'),
    (event_xml("", "", 'since="4.18" before="4.11"'), 2, "no release"),
    (event_xml("words"), 4, "cannot hold text"),
    (event_xml("<field"), 4, ""),
    ('<events version="2"/>', 1, "later xentrail"),
    ("0x1 a DEFS file", 1, "this is not XML"),
])
def test_a_fault_is_explained_with_its_line(xml, text, line, said):
    for run in (gen("check", xml(text)), xentrail("dump", "--events", xml(text), "absent")):
        assert (run.status, run.tags, run.out) == (1, ["bad-description"], "")
        assert f"mine.xml:{line}: " in run.err and said in run.err
        assert run.err.count("\n") == 1


def test_no_entity_is_ever_read(xml):
    secret = xml("the-secret", "secret")
    run = gen("reference", xml(f'<!DOCTYPE events [<!ENTITY s SYSTEM "file://{secret}">]>'
                               + event_xml("", attributes='doc="&s;"')))
    assert run.status == 1 and "DOCTYPE" in run.err and "the-secret" not in run.out + run.err


def test_a_file_past_the_limit_is_refused():
    assert gen("check", "/dev/zero").tags == ["limit"]


def test_xens_descriptions_follow_the_schema_and_the_reference_is_current():
    assert is_valid(*PROJECT.glob("formats/events/*.xml"))
    assert gen("reference").out == (PROJECT / "docs/events.md").read_text(), (
        "run `build/xentrail-gen reference >docs/events.md`")


def test_the_built_in_tables_are_the_xml():
    files = sorted(PROJECT.glob("formats/events/*.xml"))
    for product in ("reference", "defs"):
        assert gen(product).out == gen(product, *files).out
    sample = SAMPLES / "events-4.17.trace.zst"
    loaded = xentrail("dump", "--json", *(f"--events={path}" for path in files), sample)
    assert loaded.out == xentrail("dump", "--json", sample).out


def test_generated_defs_print_the_values_that_dump_does(tmp_path):
    sample = SAMPLES / "events-4.17.trace.zst"
    (tmp_path / "defs").write_text(gen("defs", "--xen-version=4.17", "--vendor=amd").out)
    lines = xentrail("format", "--sorted", tmp_path / "defs", sample).out.splitlines()
    events = xentrail("dump", "--json", sample).json_lines
    assert len(lines) == len(events) == len(Capture(sample).records)
    compared = 0
    for line, event in zip(lines, events):
        name, *pairs = line.split(")  ", 1)[1].split()
        assert name == event["event"]
        for key, digits in re.findall(r" (\w+)=(\d+)(?:ns)?(?!\S)", " " + " ".join(pairs)):
            if type(event["fields"][key]) is int:
                assert event["fields"][key] == int(digits)
                compared += 1
    assert compared > len(events) / 4


def test_defs_and_a_reference_for_a_private_file(xml):
    path = xml(EXAMPLE.replace("My balancer", "&lt;b&gt; | 100%"))
    assert gen("defs", path).out.endswith(
        "mine.balance load:domain=0x%(1)08x verdict=%(2)d took=0x%(4)08x%(3)08x\n")
    assert "hvm.exit" not in gen("defs", path).out
    assert "hvm.exit" in gen("defs", "--with-xen", path).out
    assert r"\<b\> \| 100%" in gen("reference", path).out


@pytest.mark.parametrize("line", ["", "frobnicate", "check", "tables", "defs --vendor=arm"])
def test_wrong_usage_of_the_generator(line):
    run = gen(*line.split())
    assert (run.status, run.out) == (2, "") and run.err
