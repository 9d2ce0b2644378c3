"""The static programs alone, in a dom0 like XenServer's. test_recipes.py runs the recipes there."""

import errno

import pytest
from host import summary, tags

pytestmark = pytest.mark.boot("xenserver-4.14")


def test_the_boot_is_as_it_claims(host):
    assert host.run("lab-old-kernel --4.19 --offend", check=False).status == errno.ENOSYS
    job = host.begin("xentrail record t")
    state = host.run(f"cat /proc/{job.owner}/status /proc/{job.owner}/maps").out
    job.stop().checked()
    assert "Seccomp:\t2" in state and "/opt/static/xentrail" in state and ".so" not in state
    assert "oxenstored" in host.run("cat /proc/$(cat /run/xenstored.pid)/cmdline").out


def test_a_snapshot_and_a_killed_recorder_are_saved_and_read_there(host):
    job = host.begin("xentrail record -M 1M -e sched.min ring")
    host.guests["web"].run("true")
    host.run("xentrail snapshot now")
    host.run(f"kill -KILL {job.pid}")
    job.wait()
    host.run("xentrail recover; bzip2 now")
    for name in "now.bz2", "ring":
        assert " web " in host.run(f"xentrail report runstate {name}").out
    assert {domain["name"]: domain["type"] for domain in host.info("ring")["domains"]} == {
        "Domain-0": "pv", "web": "pv", "db": "pv"}


def test_probes_of_dom0_and_a_guest_are_shown_live(host):
    job = host.start("xentrail record -v --live -e sched.min --filter 'event ~ \"*sync*\"' "
                     "--on dom0,web -p 'kprobe:do_sys_openat2(dfd=arg1)' -p kprobe:ksys_sync out")
    job.expect("step 6")
    host.run("sync")
    host.guests["web"].run("sync")
    lines = [line for line in job.stop().checked().out.splitlines() if "ksys_sync" in line]
    assert [("dom0" in line, "web" in line) for line in lines] == [(True, False), (False, True)]


def test_top_names_the_guests(host):
    assert " web " in host.run("xentrail top -n 1").out


def test_the_viewer_serves_its_page(host):
    assert summary(host.run("xentrail record -e sched.min -T 0.3 t").err)[0] > 0
    job = host.start("xentrail view t")
    address = job.expect(r"http://\S+")[0]
    page = host.run(f"wget -qO- '{address}'").out
    assert "<title>" in page and tags(job.stop().err) <= {"serving"}


def test_it_is_both_ends_of_a_pool(host):
    # In place of the network, since ssh is always given this command.
    host.run("""printf '#!/bin/sh\\nexec xentrail envoy\\n' >ssh; chmod +x ssh
        PATH=/tmp:$PATH xentrail record --host alpha -e sched.min -T 1 pool""")
    assert "web (domain " in host.run("xentrail why web pool").out
