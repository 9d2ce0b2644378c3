"""Other Xen releases and older kernels, and places where recording cannot work."""

import json
import re
import signal

import pytest
from causes import says, why
from host import summary, tags
from stock_reader import xenalyze

RELEASES = [pytest.param(release, marks=pytest.mark.boot(boot)) for release, boot in
            (("4.14", "4.14"), ("4.17", "busy"), ("4.20", "4.20"))]
OTHER_RELEASES = [RELEASES[0], RELEASES[2]]
CRASH = 3


@pytest.mark.parametrize("release", RELEASES)
def test_the_static_binary_records_with_the_system_calls_of_linux_4_4(host, release):
    result = host.run("lab-old-kernel static-xentrace -D -e all -S 64 -T 1 -v t")
    transport = "libxencall" if release == "4.14" else "libxenctrl"
    assert f"Xen {release}." in result.err and f"through {transport}" in result.err
    capture = host.capture("t")
    assert capture.cpus == {0, 1} and summary(result.err) == (len(capture.records), 0)
    assert "|-- Domain 0 --|" in xenalyze(host.share / "t")

    job = host.begin("lab-old-kernel static-xentrace -D --describe --on-crash -z -M 1M ring")
    job.signal(signal.SIGUSR1)
    job.expect(r"to ring\.snap1;")
    job.stop().checked()
    info = host.info("ring.snap1")
    assert info["host"]["xen_version"].startswith(release) and info["records"] > 0
    assert info["host"]["scheduler"] == "credit2" and info["cpu_khz"] > 1e6
    assert info["domains"][0] | {"domain": 0, "type": "pv", "vcpus": 2} == info["domains"][0]


def test_the_old_kernel_filter_bites(host):
    assert host.run("lab-old-kernel --offend", check=False).status == 128 + signal.SIGSYS


def test_the_static_binary_needs_no_other_file(host):
    host.run("mkdir disk; mount -t tmpfs tmpfs disk; cd disk; mkdir dev proc run; "
             "cp /usr/bin/static-xentrace .; "
             "unshare -m sh -c 'mount --bind /dev dev; mount --bind /proc proc; "
             "chroot . /static-xentrace -D -T 0.3 t'")
    assert host.capture("disk/t").records


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_a_build_for_4_17_works_on_another_release(host, release):
    host.run("xentrail record -S 64 -T 0.5 t")
    info = host.info("t")
    assert info["host"]["xen_version"].startswith(release) and info["records"] > 0


@pytest.fixture
def unborn(host):
    """The id of a guest with two vCPUs, which that release's own xl made and never let run."""
    host.run("""xl create -q -p /dev/null 'name="unborn"' 'kernel="/guest/vmlinux"' """
             """memory=128 vcpus=2 'type="pv"' 'on_crash="preserve"'""")
    yield int(host.run("xl domid unborn").out)
    host.run("xl destroy unborn")


def describe_domains(host):
    host.run("static-xentrace --describe -e sched.min -T 0.1 t")
    return {domain["domain"]: domain for domain in host.info("t")["domains"]}


@pytest.mark.parametrize("release", RELEASES)
def test_weights_caps_and_both_affinities_are_recorded(host, release, unborn):
    host.run("xl sched-credit2 -d unborn -w 300 -c 40 && "
             "xl vcpu-pin unborn 0 0 all && xl vcpu-pin unborn 1 all 1")
    domains = describe_domains(host)
    common = {"scheduler": "credit2", "pool": 0, "pool_cpus": "0-1"}
    assert domains[unborn].items() >= (common | {
        "weight": 300, "cap": 40, "affinity": "0 0-1", "soft_affinity": "0-1 1"}).items()
    assert domains[0].items() >= (common | {
        "weight": 256, "cap": 0, "affinity": "0-1", "soft_affinity": "0-1"}).items()
    assert re.search(r" 300 +40 +0 0-1 \(soft 0-1 1\) ", host.run("xentrail info t").out)


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_a_pool_with_another_scheduler_is_recorded(host, release, unborn):
    host.run("xl cpupool-cpu-remove Pool-0 1 && "
             """xl cpupool-create 'name="small"' 'sched="credit"' 'cpus="1"'""")
    try:
        host.run("xl cpupool-migrate unborn small && xl sched-credit -d unborn -w 500 -c 70")
        domains = describe_domains(host)
    finally:
        host.run("xl cpupool-migrate unborn Pool-0; xl cpupool-destroy small; "
                 "xl cpupool-cpu-add Pool-0 1")
    assert domains[unborn].items() >= {"scheduler": "credit", "pool_name": "small",
                                       "pool_cpus": "1", "weight": 500, "cap": 70}.items()
    assert (domains[0]["scheduler"], domains[0]["pool_cpus"]) == ("credit2", "0")


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_why_names_the_cap(host, release):
    spinner = host.start("lab-load spin")
    host.run("xl sched-credit2 -d 0 -c 50")
    try:
        host.run("static-xentrace -D --describe -e sched -T 1 t")
    finally:
        spinner.kill_group()
        host.run("xl sched-credit2 -d 0 -c 0")
    answer = why(host.fetch("t"), 0)
    assert answer["verdict"] == "capped" and says(answer, r"Its cap is 50% of a CPU")


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_top_asks_xen_about_a_vcpu_with_no_record(host, release, unborn):
    period = json.loads(host.run("xentrail top --json --no-rates -i 200ms -n 1").out)
    row, = (domain for domain in period["domains"] if domain["name"] == "unborn")
    assert (row["offline_share"], row["unknown_share"]) == (1, 0)


@pytest.mark.parametrize("release", OTHER_RELEASES)
def test_a_crash_is_saved(host, release, unborn):
    job = host.begin("static-xentrace -e sched.min --on-crash t")
    host.run(f"lab-provoke shutdown {unborn} {CRASH}")
    job.expect(r"to t\.crash1;")
    job.stop().checked()
    crash, = host.info("t.crash1")["crashes"]
    assert (crash["domain"], crash["name"], crash["reason"]) == (unborn, "unborn", "crash")


@pytest.mark.boot("4.14")
def test_the_stock_xentrace_does_not(host):
    result = host.run("stock-xentrace -T 1 t", check=False)
    assert result.status == 1 and "Permission denied" in result.err


def check_refusal(result, tag):
    assert (result.status, tags(result.err)) == (1, {tag})
    assert result.err.count("\n") == 1


def test_a_user_who_is_not_root_is_told(host):
    check_refusal(host.run("su nobody -c 'xentrace t'", check=False), "not-root")


def test_a_guest_is_told_that_it_is_not_dom0(host):
    check_refusal(host.guests["batch"].run("xentrail record t", check=False), "not-dom0")


def test_a_missing_driver_is_named(host):
    hide_it = "mount -t tmpfs tmpfs /dev/xen; umount /proc/xen"
    result = host.run(f"unshare -m sh -c '{hide_it}; xentrace t'", check=False)
    check_refusal(result, "no-driver")


@pytest.mark.boot("no-tracing")
def test_a_xen_built_without_tracing_is_named(host):
    check_refusal(host.run("xentrace t", check=False), "no-tracing")
    assert host.run("ls").out == ""
