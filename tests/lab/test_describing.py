"""What a capture says about its host and domains, and the forms in which it is written."""

import json
import re
import signal
import subprocess
import time

from host import read_json, summary, tags
from stock_reader import xenalyze, xenalyze_snapshot_or_part
from stream import ZSTD_MAGIC, Capture


def domains_by_name(info):
    return {domain.get("name"): domain for domain in info["domains"]}


def test_the_description_agrees_with_the_toolstack(host):
    web = host.guests["web"]
    host.run("xl sched-credit2 -d web -w 300; xl vcpu-pin web 0 1")
    try:
        host.run("xentrail record -e sched -T 0.3 t")
    finally:
        host.run("xl sched-credit2 -d web -w 256; xl vcpu-pin web 0 all")
    facts = dict(re.findall(r"^(\w+) +: (.*)$", host.run("xl info").out, re.MULTILINE))
    info = json.loads(host.run("xentrail info --json t").out)

    assert info["cpu_khz_source"] == "trace"
    assert info["cpu_khz"] == round(float(facts["cpu_mhz"]) * 1000)
    assert info["host"] | {
        "name": facts["host"], "xen_version": facts["xen_version"], "cpu_vendor": "AuthenticAMD",
        "scheduler": facts["xen_scheduler"], "events": "sched", "event_mask": "0x0002f000",
        "cpu_mask": "0-1", "online_cpus": "0-1", "buffer_pages": 256,
        "xen_features": "none"} == info["host"]
    assert domains_by_name(info).keys() == {"Domain-0", "web", "batch"}
    assert domains_by_name(info)["web"] == {
        "domain": web.domid, "name": "web", "type": "pv", "vcpus": 1, "weight": 300, "cap": 0,
        "uuid": host.run(f"xenstore-read /local/domain/{web.domid}/vm").out.strip()[len("/vm/"):],
        "affinity": "1", "soft_affinity": "0-1", "pool": 0, "pool_name": "Pool-0",
        "pool_cpus": "0-1", "node_affinity": "0", "scheduler": "credit2"}
    assert re.search(rf"^ +{web.domid} +web +pv +1 +300 ", host.run("xentrail info t").out, re.M)


def test_xenalyze_reads_a_described_capture(host):
    host.run("xentrace -D --describe -T 0.5 t")
    path = host.fetch("t")
    assert Capture(path).is_described
    assert f"|-- Domain {host.guests['web'].domid} --|" in xenalyze(path)


def test_domains_that_come_and_go_are_described_and_their_names_stay_text(host):
    job = host.begin("xentrail record -e sched.min t")
    guest = host.create_guest("visitor")
    host.run(f"xl pause visitor; xenstore-write /local/domain/{guest.domid}/name 'a\\x1b[2Jb\\xff'")
    host.create_guest("second").destroy()
    guest.destroy()
    job.stop().checked()

    domains = domains_by_name(host.info("t"))
    assert {"created", "ended"} <= domains["a\x1b[2Jb\\xff"].keys() & domains["second"].keys()
    assert not {"created", "ended"} & domains["web"].keys()
    for command in ("info", "report runstate"):
        shown = host.run(f"xentrail {command} t").out
        assert "a\\x1b[2Jb\\xff" in shown and "\x1b" not in shown


def test_a_hung_xenstored_does_not_stop_a_capture(host):
    result = host.run("pid=$(cat /run/xenstored.pid); kill -STOP $pid; "
                      "xentrail record -T 0.5 t; status=$?; kill -CONT $pid; exit $status")
    assert "no-xenstore" in tags(result.err)
    info = host.info("t")
    assert info["records"] == summary(result.err)[0] > 0
    assert host.guests["web"].domid in [domain["domain"] for domain in info["domains"]]


def test_each_compressed_frame_is_whole_windows(host):
    result = host.run("xentrail record -T 1.5 t.zst")
    path = host.fetch("t.zst")
    whole = Capture(path)
    assert len(whole.records) == summary(result.err)[0] == read_json(path, "info")["records"]
    assert path.stat().st_size < len(whole.data) / 2

    listing = subprocess.run(["zstd", "-lv", path], capture_output=True, text=True, check=True)
    frames = [ZSTD_MAGIC + rest for rest in path.read_bytes().split(ZSTD_MAGIC)[1:]]
    assert len(frames) == int(re.search(r"Zstandard Frames: (\d+)", listing.stdout)[1]) > 2
    assert [record.event for frame in frames for record in Capture(frame).records] == [
        record.event for record in whole.records]


def test_parts_by_size_hold_everything_and_each_stands_alone(host):
    result = host.run("xentrail record --rotate-size 128K -T 2 t")
    names = [*host.run("ls t.*").out.split(), "t"]
    paths = list(map(host.fetch, names))
    assert len(paths) > 2
    for path in paths:
        assert path.stat().st_size <= 128 * 1024
        assert "web" in domains_by_name(read_json(path, "info"))
        xenalyze_snapshot_or_part(path)
    assert read_json(paths[1], "info")["part"]["number"] == 2
    joined = Capture(b"".join(path.read_bytes() for path in paths))
    assert (len(joined.records), joined.lost) == summary(result.err)


def test_only_the_last_parts_by_time_are_kept_and_other_files_are_spared(host):
    host.run("echo precious >t.0002.zst")
    job = host.begin("xentrail record --rotate-time 300ms --keep-parts 3 t.zst")
    time.sleep(2.5)
    result = job.stop(signal.SIGTERM).checked()
    parts = int(re.search(r"in (\d+) parts, of which the last 3 are kept", result.err)[1])
    assert host.run("ls").out.split() == [
        "t.0002.zst", f"t.{parts:04}.zst", f"t.{parts + 1:04}.zst", "t.zst"]
    assert host.info(f"t.{parts:04}.zst")["cpu_khz_source"] == "trace"
