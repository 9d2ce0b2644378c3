"""Every type of the language, from the call to each reader, from C, C++ and other machines."""

import os
import re
import subprocess
import sys

import pytest
from programs import BUILD, PROJECT, SAMPLES, Run, xentrail
from traced import PROGRAMS, Recording, Traced

SOURCES = PROJECT / "tests/programs"
INCLUDES = [f"-I{PROJECT}/guest-agent/lib/include", f"-I{PROGRAMS}"]
STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

CUSTOMER = {"name": "Zoë \x1b[2J", "home": {"floor": -1, "latitude": 52.5, "city": "Lund"}}
SHOP = [
    ("shop.open", {}),
    ("shop.numbers", {"a": 255, "b": -2, "c": 0x01020304, "d": -2**63, "odd": -2**19,
                      "narrow": 0.5, "wide": -2.25, "is_open": True, "took": 1500}),
    ("shop.host", {"offset": -5, "count": 2**32 - 1, "bytes": 4096, "result": -1,
                   "where": "0xc0001000", "sizes": [1, 2**32 - 1]}),
    ("shop.texts", {"plain": "plain", "fixed": "abcd", "counted": "cou", "absent": "(null)",
                    "rest": "the rest"}),
    ("shop.order", {"state": "sent", "options": ["wrapped", "urgent"], "customer": CUSTOMER,
                    "count": 2, "items": [
                        {"sku": "shirt", "price": 19.5, "sizes": [0x01020304, 38],
                         "shares": [60, 40]},
                        {"sku": "cap", "price": 0.25, "sizes": [], "shares": [60, 40]}]}),
    ("shop.order", {"state": 7, "options": [], "customer": CUSTOMER, "count": 0, "items": []}),
    ("shop.pay", {"method": "gift", "payment": {"number": 2**64 - 1, "holder": "Kim"}}),
    ("shop.pay", {"method": "cash", "payment": {}}),
    ("shop.pay", {"method": "refund", "payment": {"number": -3}}),
    ("shop.pay", {"method": 99, "payment": {}}),
    ("shop.note", {"arg_pid": 7, "class": "new"}),
    ("shop.note", {"text": "ring twice", "class": "paid"}),
    ("shop.lists", {"frame": {"kind": 1, "sum": 0xDEADBEEF, "low": 5, "high": -9,
                              "ports": [80, 443]},
                    "grid": [[1, -2, 3], [256, 5, -32768]], "names": ["a", "bc"], "kind": 1,
                    "cells": [{"word": "left"}, {"word": "right"}], "weights": [0.5, -1e100]}),
]


def make(*arguments):
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("MAKEFLAGS", "MFLAGS", "CFLAGS", "BUILD")}
    subprocess.run(["make", "-s", "-j2", "-C", PROJECT, *arguments], check=True, env=environment)


def fields_in_babeltrace(recording):
    return [line.partition(" comm = ")[2].partition('" ' if line.endswith('" }') else '", ')[2]
            for line in recording.babeltrace()]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Traced(tmp_path_factory.mktemp("shop") / "out", PROGRAMS / "shop")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which pkg-config finds the library, as `make install` leaves it."""
    root = tmp_path_factory.mktemp("installed")
    make("install-lib", f"BUILD={root}/build", f"PREFIX={root}")
    return os.environ | {"PKG_CONFIG_PATH": f"{root}/lib/pkgconfig", "ROOT": str(root),
                         "LD_LIBRARY_PATH": f"{root}/lib"}


def test_dump_gives_what_was_passed_and_what_could_not_be_is_counted(shop):
    assert shop.contents() == SHOP
    assert (shop.node["discarded"], shop.node["domain"]) == (2, None)
    assert {event["fields"]["comm"] for event in shop.events()} == {"shop"}


def test_babeltrace_reads_the_same(shop):
    lines = shop.babeltrace()
    assert [line.split()[2] for line in lines] == [f"{name}:" for name, _ in SHOP]
    for place, piece in [
            (1, "d = -9223372036854775808, odd = -524288, narrow = 0.5, wide = -2.25, is_open = 1"),
            (2, "offset = -5, count = 4294967295, bytes = 4096, result = -1, where = 0xC0001000"),
            (3, 'fixed = "abcd", counted = "cou"'),
            (4, 'state = ( "sent" : container = 200 ), options = 0x8000000000000001'),
            (4, 'home = { floor = -1, latitude = 52.5, city = "Lund" }'),
            (4, "sizes = [ [0] = 16909060, [1] = 38 ]"),
            (6, 'payment = { { number = 18446744073709551615, holder = "Kim" } }'),
            (12, "[1] = [ [0] = 256, [1] = 5, [2] = -32768 ] ]"),
            (12, 'cells = [ [0] = { { word = "left" } }, [1] = { { word = "right" } } ]')]:
        assert piece in lines[place]


@pytest.mark.parametrize("test, places", [
    ('state == "sent" && options & "urgent"', [4]),
    ('customer.home.city == "Lund" && count == 0', [5]),
    ("items.sizes == 38", [4]),
    ('items[1].sku ~ "c*"', [4]),
    ("payment.number < 0 || odd < 0", [1, 8]),
    ('text == "ring twice" || arg_pid == 7', [10, 11]),
    ("took > 1ms || where == 0xc0001000", [1, 2]),
    ('grid[1][0] == 256 && cells.word == "right" && weights < -1 && frame.high == -9', [12]),
])
def test_a_filter_chooses_the_same_in_the_agent_and_in_dump(shop, tmp_path, test, places):
    wanted = [SHOP[place] for place in places]
    assert shop.contents("--filter", test) == wanted
    filtered = Traced(tmp_path / "out", "-p", f"event:shop.* /{test}/", PROGRAMS / "shop")
    assert (filtered.contents(), filtered.tags) == (wanted, ["recorded"])


def test_every_report_and_export_takes_a_recording_with_no_xen(shop, tmp_path):
    names = re.findall(r"^(\w+) ", xentrail("report", "--list").out, re.MULTILINE)
    assert "threads" in names
    for name in set(names) - {"NAME", "why", "compare", "period"}:
        assert xentrail("report", name, shop.path).status == 0
    for kind in "perfetto", "ctf", "csv":
        assert xentrail("export", f"--{kind}", "-o", tmp_path / kind, shop.path).status == 0
    assert b"shop.lists" in (tmp_path / "perfetto").read_bytes()
    assert b'word = "right"' in subprocess.check_output(["babeltrace2", tmp_path / "ctf"])


@pytest.mark.parametrize("compiler, link", [
    ("cc -std=c99", "$(pkg-config --libs xentrail)"),
    ("cc -std=c11", "-static $(pkg-config --static --libs xentrail)"),
    ("g++ -x c++ -std=c++11", "$(pkg-config --libs xentrail)"),
    ("g++ -x c++ -std=c++20", "$(pkg-config --libs xentrail)"),
])
def test_the_installed_library_serves_c_and_cpp(installed, tmp_path, compiler, link):
    subprocess.run(f"{compiler} {' '.join(STRICT)} $(pkg-config --cflags xentrail) -I{PROGRAMS} "
                   f"-o {tmp_path}/shop {SOURCES}/shop.c {link}", shell=True, check=True,
                   env=installed)
    assert Traced(tmp_path / "out", tmp_path / "shop", env=installed).contents() == SHOP
    alone = subprocess.run([tmp_path / "shop"], capture_output=True, check=False, env=installed)
    assert (alone.returncode, alone.stdout, alone.stderr) == (3, b"", b"")


def test_the_library_needs_only_libc_and_shows_only_its_interface(installed):
    said = subprocess.check_output(["objdump", "-pT", f"{installed['ROOT']}/lib/libxentrail.so"],
                                   text=True)
    assert re.findall(r"NEEDED +(\S+)", said) == ["libc.so.6"]
    assert sorted(re.findall(r"\.text.* (\w+)$", said, re.MULTILINE)) == [
        f"xentrail_{name}"
        for name in "begin measure_string next register set_user unregister".split()]


@pytest.mark.parametrize("machine, emulator", [("i686", "i386"), ("s390x", "s390x")])
def test_a_program_of_another_machine_reads_back_the_same(shop, tmp_path, machine, emulator):
    compiler = f"{machine}-linux-gnu-gcc"
    make(f"{tmp_path}/libxentrail.a", f"BUILD={tmp_path}", f"CC={compiler}",
         f"AR={machine}-linux-gnu-ar")
    for name in "shop", "drill":
        subprocess.run([compiler, "-O2", "-D_GNU_SOURCE", f"-I{PROJECT}", *INCLUDES, "-static",
                        "-o", tmp_path / name, SOURCES / f"{name}.c", tmp_path / "libxentrail.a"],
                       check=True)
    traced = Traced(tmp_path / "out", f"qemu-{emulator}", tmp_path / "shop")
    assert (traced.contents(), traced.node["discarded"]) == (SHOP, 2)
    assert fields_in_babeltrace(traced) == fields_in_babeltrace(shop)

    # Its times lie between two marks of this machine's, and its threads turn blocks over.
    mark = f"{BUILD}/xentrail-agent mark x"
    busy = Traced(tmp_path / "busy", "--buffer-size", "128K", "--overwrite", "sh", "-c",
                  f"{mark}; qemu-{emulator} {tmp_path}/drill count 1 3 20000; {mark}")
    names = [event["event"] for event in busy.events()]
    assert names[0] == names[-1] == "mark" and names.count("mark") == 2
    assert busy.tally() + busy.node["discarded"] == 60000


def test_a_disabled_tracepoint_is_one_load_and_a_branch():
    source = '#include "drill.h"\nvoid f(uint32_t a, uint64_t b) { trace_drill_number(a, b); }'
    code = subprocess.check_output(["cc", "-O2", "-fPIC", "-fcf-protection=none", *INCLUDES, "-S",
                                    "-o-", "-xc", "-"], input=source, text=True)
    until_return = code.partition("\nf:")[2].partition("\tret")[0]
    assert re.findall(r"^\t([a-z]+)\t", until_return, re.MULTILINE) == ["movq", "testq", "jne"]


def test_two_files_of_a_program_share_a_header(installed, tmp_path):
    (tmp_path / "a.c").write_text('#include "drill.h"\n#include "plugin.h"\n#include "drill.h"\n'
                                  'void b(void);\nint main(void) { trace_drill_say("a"); b(); }')
    (tmp_path / "b.cc").write_text('#include "drill.h"\n'
                                   'extern "C" void b() { trace_drill_say("b"); }\n'
                                   'struct S { S() { b(); } ~S() { trace_drill_say("z"); } } s;')
    subprocess.run(["cc", *INCLUDES, "a.c", "b.cc", f"{installed['ROOT']}/lib/libxentrail.a",
                    "-lstdc++"], cwd=tmp_path, check=True)
    assert [fields["text"] for _, fields in Traced(tmp_path / "out", tmp_path / "a.out").contents()
            ] == ["b", "a", "b", "z"]


def header(tmp_path, xml, *options, name="my-events.xml"):
    (tmp_path / name).write_text(f'<events version="1">{xml}</events>')
    return Run("xentrail-gen", "header", *options, tmp_path / name)


@pytest.mark.parametrize("xml, said", [
    ('<event name="a.b_c"/><event name="a_b.c"/>', "trace_a_b_c in C"),
    ('<event name="a"><layout/><layout/></event>', "use a <union>"),
    ('<event name="kprobe.f"/>', "another name"),
    ('<event name="a"><field name="f" type="u8" id-bits="1"/></event>', "no ids"),
    ('<event name="a"><struct name="s"><pad bytes="1"/></struct></event>', "shows no field"),
    ('<event name="a"><field name="pid" type="u8"/><field name="arg_pid" type="u8"/></event>',
     "one name"),
    ('<event name="a"><field name="new" type="u8"/><field name="new_" type="u8"/></event>', "in C"),
    ('<enum name="e" type="u8"><value name="x" value="1"/></enum>'
     '<event name="a"><field name="MY_EVENTS_E_X" type="e"/></event>', "MY_EVENTS_E_X in C"),
    ("", "no <event>"),
])
def test_what_cannot_be_a_tracepoint_is_refused(tmp_path, xml, said):
    run = header(tmp_path, xml)
    assert (run.status, run.tags, run.out) == (1, ["bad-tracepoint"], "")
    assert "my-events.xml: " in run.err and said in run.err


def trace_own(installed, tmp_path, xml, calls):
    (tmp_path / "own.h").write_text(header(tmp_path, xml).out)
    (tmp_path / "own.c").write_text(f'#include "own.h"\nint main(void) {{ {calls} }}\n')
    subprocess.run(["cc", *STRICT, *INCLUDES, "own.c", f"{installed['ROOT']}/lib/libxentrail.a"],
                   cwd=tmp_path, check=True)
    return Traced(tmp_path / "out", tmp_path / "a.out")


@pytest.mark.parametrize("compiler", [["cc", "-xc"], ["c++", "-xc++"]], ids=" ".join)
def test_a_field_may_have_any_name_that_the_compiler_or_the_header_has(tmp_path, compiler):
    command = [*compiler, "-D_GNU_SOURCE", *INCLUDES, "-"]
    seen = subprocess.check_output([*command, "-E", "-P", "-dD"], input='#include "shop.h"',
                                   text=True)
    names = sorted({"_Bool", "_Atomic", *re.findall(r"\b_*[A-Za-z]\w{0,50}\b", seen)})
    assert {"UINT64_MAX", "__GNUC__", "memcpy"} < set(names)
    run = header(tmp_path, "".join(
        f'<event name="e{number}"><field name="{name}" type="u8"/><struct name="own_struct">'
        f'<field name="{name}" type="string"/></struct></event>'
        for number, name in enumerate(names)))
    assert run.status == 0, run.err
    subprocess.run([*command, "-fsyntax-only"], input=run.out, text=True, check=True)


def test_a_field_that_is_renamed_in_c_is_recorded_under_its_own_name(installed, tmp_path):
    traced = trace_own(installed, tmp_path, '<event name="a"><struct name="s">'
                       '<field name="UINT64_MAX" type="u8"/><field name="_Bool" type="u8"/>'
                       '</struct></event>',
                       "trace_a(&(struct a_s){ .UINT64_MAX_ = 1, .arg_Bool = 2 });")
    assert traced.contents() == [("a", {"s": {"UINT64_MAX": 1, "arg_Bool": 2}})]


def test_a_string_of_negative_length_is_counted_and_not_read(installed, tmp_path):
    traced = trace_own(installed, tmp_path, '<event name="a"><field name="n" type="s32"/>'
                       '<field name="s" type="string" length="n"/></event>',
                       'trace_a(-1, "stale"); trace_a(-2, "stale"); trace_a(2, "abc");')
    assert (traced.contents(), traced.node["discarded"]) == ([("a", {"n": 2, "s": "ab"})], 2)


def test_types_are_named_after_the_file_or_the_prefix(tmp_path):
    xml = '<enum name="e"><value name="v" value="1"/></enum><event name="a" id="1"/>'
    assert "#define MY_EVENTS_E_V 1U" in header(tmp_path, xml).out
    assert "#define APP_E_V 1U" in header(tmp_path, xml, "--prefix", "app").out
    assert header(tmp_path, xml, "--prefix", "a b").status == 2


def test_a_header_and_a_recording_of_version_1(installed, tmp_path):
    subprocess.run(f"cc $(pkg-config --cflags xentrail) -I{SAMPLES}/header-v1 -o {tmp_path}/shop "
                   f"{SOURCES}/shop.c $(pkg-config --libs xentrail)", shell=True, check=True,
                   env=installed)
    assert Traced(tmp_path / "out", tmp_path / "shop", env=installed).contents() == SHOP
    assert Recording(SAMPLES / "run-v1").contents() == SHOP


def test_the_example_in_the_manual_runs(installed, tmp_path):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (PROJECT / "docs/tracepoints.md").read_text(),
                             re.MULTILINE | re.DOTALL))
    for kind in "xml", "c":
        (tmp_path / f"shop.{kind}").write_text(blocks[kind])
    printed = subprocess.check_output(["sh", "-ec", blocks["sh"]], cwd=tmp_path, text=True,
                                      env=installed | {"PATH": f"{BUILD}:{os.environ['PATH']}"})
    assert printed.endswith('customer="Kim" state=paid count=2 prices=[19.5,4]\n')


def test_events_of_one_name_get_the_first_free_number(tmp_path):
    long = "x" * 63
    names = ["a", "a_3", "A", "a", "a_02", "a_2", long, long, long]
    offer = "\1\0\0\0" + "".join(f"{name}\0f{n}:u8\0" for n, name in enumerate(names))
    script = f"import vandal; link = vandal.call(); link.send({offer.encode()}); link.recv(100)"
    traced = Traced(tmp_path / "out", sys.executable, "-Bc", script, cwd=PROJECT / "tests/cli")
    described, = traced.path.glob("nodes/*/xentrail/events.xml")
    assert re.findall(r'<event name="(\w+)"', described.read_text()) == [
        "a", "a_3", "A_2", "a_4", "a_02", "a_2_2", long, long[2:] + "_2", long[2:] + "_3"]
