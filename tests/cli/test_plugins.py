"""Plugins from outside the tree: loading, their order, and what goes wrong."""

import shutil
import subprocess

import pytest
from programs import PROJECT, described, xentrail
from recordings import START, Node, write_recording
from stream import RUNNABLE, RUNNING, change, item, packed, record, window

INCLUDE = PROJECT / "dom0/analysis/include"
CAPTURE = described() + window(0, item(kind="domain", domain=2, name="db")) + window(
    0, change(0, 1, 0, RUNNABLE, RUNNING), *(record(0x28004, time, 2, 0) for time in (1, 2, 3)),
    record(0x28004, 4, 0, 0), packed(0x0100F001, 5, "i4s", -7, b"hi"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XENTRAIL_PLUGIN_PATH", f"/nowhere::{tmp_path}")
    return tmp_path


@pytest.fixture
def build(folder):
    def build(name, members="", code="", version="XTP_VERSION", size="sizeof(struct xtp_plugin)"):
        source = (f"#include <xentrail/plugin.h>\n{code}\nconst struct xtp_plugin xentrail_plugin "
                  f'= {{ .version = {version}, .size = {size}, .name = "{name}", {members} }};')
        subprocess.run(["cc", "-xc", "-", f"-I{INCLUDE}", "-shared", "-fPIC", "-o",
                        folder / f"{name}.so"], input=source.encode(), check=True)
    return build


def needs(*names):
    return ".needs = (const char *const[]){ %s, NULL }," % ", ".join(f'"{name}"' for name in names)


def report(*words):
    return xentrail("report", *words, "-", input=CAPTURE)


def test_the_example_builds_outside_the_tree_and_gets_every_form(folder):
    shutil.copytree(PROJECT / "docs/example-plugin", folder, dirs_exist_ok=True)
    shutil.copytree(INCLUDE, folder / "prefix/include")
    subprocess.run(["make", "-sC", folder, f"PREFIX={folder}/prefix",
                    "CFLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror"], check=True)
    assert [(row["domain"], row["woke"], row["woke_name"], row["count"])
            for row in report("wakers", "--json").json["wakers"]] == [
        (1, 2, "db", 3), (1, 0, None, 1)]
    assert report("wakers", "--top=1").out.splitlines()[2:] == [
        "     1  -     db (domain 2)      3", "and 1 more; see --top"]
    assert report("wakers", "--csv", "--filter", "time > 2ns").out.splitlines()[1:] == [
        ",1,,,0,,1", ",1,,,2,db,1"]
    assert f"which domain wakes which ({folder}/wakers.so)" in xentrail("report", "--list").out


def test_a_count_past_63_bits_is_exact_in_every_form(build):
    build("big", ".report = report", """
        static const struct xtp_column columns[] = { { "n", XTP_COUNT }, { "irq", XTP_ID }, { 0 } };
        static const struct xtp_layout layout = { "rows", "Rows", XTP_ROWS, columns };
        static void report(struct xtp_run *run) {
            struct xtp_cell cells[] = { xtp_number(UINT64_MAX), xtp_number(-1) };
            run->api->add_row(run->api->add_table(run, &layout), cells);
        }""")
    assert report("big", "--json").json["rows"] == [{"n": 2**64 - 1, "irq": -1}]
    assert report("big", "--csv").out.splitlines()[1] == f"{2**64 - 1},-1"
    assert report("big").out.split()[-2:] == [f"{2**64 - 1:,}", "-1"]


def test_a_plugin_reads_the_tables_of_those_it_needs_which_stay_unshown(build):
    build("top", needs("middle") + ".report = report", """
        static void report(struct xtp_run *run) {
            run->api->say(run, "%s", run->api->spell(run, XTP_DURATION,
                run->api->cell(run->api->find_table(run, "middle", "t"), 0, "ran")));
        }""")
    build("middle", needs("runstate") + ".report = report", """
        static const struct xtp_column columns[] = { { "ran", XTP_DURATION, 0 }, { 0 } };
        static void report(struct xtp_run *run) {
            struct xtp_layout layout = { "t", "Middle", XTP_ROWS, columns };
            const struct xtp_table *vcpus = run->api->find_table(run, "runstate", "vcpus");
            struct xtp_cell ran = xtp_number(run->api->cell(vcpus, 0, "running").number);
            run->api->add_row(run->api->add_table(run, &layout), &ran);
        }""")
    assert report("top").out == "5 ns\n"
    assert list(report("top,middle", "--json").json["reports"]) == ["middle", "top"]


def test_a_plugin_hears_private_events_and_gets_options(build, folder):
    (folder / "x.xml").write_text(
        '<events version="1"><event name="mine.e" id="0x0100f001"><field name="n" type="s32"/>'
        '<field name="s" type="string" size="4"/></event></events>')
    build("echo", '.event = event, .wants = (struct xtp_want[]){ { "mine.*", { "s", "no", "n" } },'
          "{ 0 } }", """
        static void event(struct xtp_run *run, const struct xtp_event *event) {
            run->api->say(run, "%s %s %d %d %s", event->name, run->api->label(run, 0),
                          event->present, (int)event->values[2], run->api->option(run, "k"));
        }""")
    assert report("echo", "--events", folder / "x.xml", "--set=k=v").out == "mine.e hi 5 -7 v\n"


def test_a_cycle_and_a_missing_plugin_are_named(build):
    for name, need in (("a", "b"), ("b", "c"), ("c", "b"), ("d", "absent")):
        build(name, needs("runstate", need))
    cycle, missing = report("a"), report("d")
    assert (cycle.status, cycle.tags) == (1, ["plugin-cycle"])
    assert ": b needs c needs b;" in cycle.err
    assert missing.tags == ["missing-plugin"] and '"d" needs "absent"' in missing.err


def test_a_plugin_of_an_earlier_header_works_and_one_of_a_later_is_refused(build):
    fails = 'static void end(struct xtp_run *run) { run->api->fail(run, "mine", "no"); }'
    build("earlier", ".end = end", fails, size="offsetof(struct xtp_plugin, end)")
    build("failing", ".end = end", fails)
    build("later", version="XTP_VERSION + 1")
    assert (report("earlier").status, report("failing").tags) == (0, ["mine"])
    assert report("later").tags == ["bad-plugin"] and "build it again" in report("later").err


def test_what_cannot_be_trusted_or_loaded_is_refused_and_does_not_spoil_the_list(build, folder):
    build("open")
    (folder / "open.so").chmod(0o777)
    (folder / "junk.so").write_text("junk")
    assert report("open").tags == report("junk").tags == ["bad-plugin"]
    listed = xentrail("report", "--list")
    assert (listed.status, listed.tags) == (0, ["bad-plugin"] * 2) and "summary" in listed.out


def test_a_plugin_gets_the_events_and_gaps_of_nodes(build, folder):
    web = Node()
    web.packet(web.send(START + 5, 9), vcpu=1, discarded=1)
    out = write_recording(folder / "out", None, web)
    members = ('.event = event, .node_gap = gap, '
               '.wants = (struct xtp_want[]){ { "kprobe.*", { "comm", "size" } }, { 0 } }')
    code = """
        static void event(struct xtp_run *run, const struct xtp_event *event) {
            run->api->say(run, "%s d%dv%d %s %d", event->node->name, event->running.domain,
                event->running.vcpu, run->api->label(run, 0), (int)event->values[1]);
        }
        static void gap(struct xtp_run *run, const struct xtp_node *node, uint16_t vcpu,
                        uint64_t time, bool begins) {
            run->api->say(run, "%s %d %d", node->name, vcpu, begins);
        }"""
    build("new", members, code)
    assert xentrail("report", "new", out).out == "web 1 1\nweb d1v1 nginx 9\nweb 1 0\n"
