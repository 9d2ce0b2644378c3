"""Reading what real Xen wrote, judged by Xen itself and by xenalyze."""

import re
import subprocess
from collections import Counter

import pytest
from host import read_events, read_json, summary, tags
from stock_reader import xenalyze
from xenalyze_counts import find_disagreements
from xenlab import parts

MARK = """<events version="1"><event name="lab.mark" id="0x0800f007">
<field name="text" type="string" size="28"/></event></events>"""


def test_a_stock_capture_gives_away_its_clock_and_who_ran(host):
    host.run("stock-xentrace -D -e all -T 2 t 2>&1")
    path = host.fetch("t")
    mhz = float(re.search(r"^cpu_mhz +: (\S+)", host.run("xl info").out, re.MULTILINE)[1])
    answer = read_json(path, "info")
    assert answer["cpu_khz_source"] == "estimated"
    assert answer["cpu_khz"] == pytest.approx(1000 * mhz, rel=0.005)

    text = subprocess.run([parts.xenalyze(), "--svm-mode", "--dump-all", path], text=True,
                          capture_output=True, check=True).stdout
    theirs = Counter(re.findall(r"d(\d+)v(\d+) hypercall ", text))
    ours = Counter((str(event["domain"]), str(event["vcpu"]))
                   for event in read_events(path, "--filter", 'event == "pv.hypercall"'))
    # Before a CPU's first switch, xenalyze names nobody.
    unnamed = sum(theirs.pop(who) for who in list(theirs) if who[0] == "32768")
    assert not theirs - ours and (ours - theirs).total() == unnamed
    assert ours[str(host.guests["web"].domid), "0"] > 100
    assert find_disagreements(path) == []


def test_a_guest_record_is_raw_until_it_is_described(host, tmp_path):
    job = host.begin("xentrail record -D -e sched.min,pv.entry,guest t")
    host.run("lab-mark 7 'hello, Xen'")
    job.stop().checked()
    path = host.fetch("t")
    raw, = read_events(path, "--filter", 'event == "guest"')
    assert (raw["fields"]["number"], len(raw["fields"]["words"])) == (7, 7)

    (tmp_path / "mark.xml").write_text(MARK)
    call, mark = read_events(path, "--events", tmp_path / "mark.xml", "--filter",
                             f'tsc == {raw["tsc"]} && cpu == {raw["cpu"]}')
    assert call["fields"] == {"op": "hvm_op"}
    assert (mark["event"], mark["domain_name"], mark["fields"]) == (
        "lab.mark", "Domain-0", {"text": "hello, Xen"})


def test_rotated_parts_read_as_the_whole_capture(host):
    result = host.run("mkdir -p /share/parts && xentrail record -D -z --rotate-time 200ms -T 1.5 "
                      "/share/parts/t")
    folder = host.share / "parts"
    paths = [*sorted(folder.glob("t.*")), folder / "t"]
    joined = host.share / "joined"
    joined.write_bytes(b"".join(path.read_bytes() for path in paths))
    assert len(paths) > 3
    assert read_json(folder, "info")["records"] == summary(result.err)[0]
    assert read_events(folder) == read_events(joined)
    assert read_json(folder, "report", "runstate") == read_json(joined, "report", "runstate")


@pytest.mark.parametrize("program", ["xentrail record", "xentrace -D", "xentrace -D --no-describe"])
def test_parts_joined_by_a_glob_read_as_when_they_are_in_order(host, program):
    result = host.run(f"{program} -e sched.min --rotate-time 1s -T 3.5 t; cat t* >globbed")
    host.run(re.search(r"`(cat .*)`", result.err)[1] + " >ordered")
    globbed, ordered = host.fetch("globbed"), host.fetch("ordered")
    assert globbed.read_bytes() != ordered.read_bytes()
    assert len(host.capture("ordered").records) == summary(result.err)[0]
    assert "|-- Domain 0 --|" in xenalyze(ordered)
    assert [event["tsc"] for event in read_events(globbed)] == [
        event["tsc"] for event in read_events(ordered)]
    if "--no-describe" not in program:
        assert read_json(globbed, "report", "runstate") == read_json(ordered, "report", "runstate")


def test_the_drop_ins_work_in_a_pipe(host):
    result = host.run("echo '0x21101 runs %(1)x' >rules; "
                      "xentrace -D -e sched.min -T 1 | tee t | xentrace_format rules")
    expected = [f"runs {record.words[0]:x}" for record in host.capture("t").records
                if record.event == 0x21101]
    assert result.out.splitlines() == expected and expected
    assert not tags(result.err)
