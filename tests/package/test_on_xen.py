"""What was installed, at work on real Xen. The lab's own copies of our programs are removed."""

import contextlib
import json
import shutil
import stat

import pytest
from agents import start_agent, stop_agent
from browser import Browser
from host import Host, read_json, summary
from systemd import Systemd
from trees import DEBS, files_in, run, the_rpm
from xenlab import Sshd
from xenlab.image import Initramfs

REMOVE_OWN = "rm -f /usr/bin/*xentrail* /usr/bin/xentrace* /usr/bin/static-xentrace"
RECORDED = "/var/log/xentrail"


def pack(installation, chosen=lambda name: True):
    archive = Initramfs()
    for name in filter(chosen, sorted(files_in(installation.root))):
        path = installation.root / name
        if path.is_symlink():
            archive.add(f"/{name}", bytes(path.readlink()), stat.S_IFLNK)
        else:
            archive.add(f"/{name}", path.read_bytes())
    return archive.pack()


@pytest.fixture(scope="module")
def host(packages, clone):
    with Host("installed", xen_options="dom0_max_vcpus=1", has_ssh=True) as host:
        for name, installation in ("packages", packages), ("clone", clone):
            (host.share / f"{name}.cpio").write_bytes(pack(installation))
            (host.share / f"agent-{name}.cpio").write_bytes(
                pack(installation, lambda name: name.endswith("bin/xentrail-agent")))
        host.run("cat /guest/initramfs /share/agent-*.cpio >/guest/installed")
        web = host.guests["web"] = host.create_guest("web", ramdisk="/guest/installed")
        host.run(f"set -e; {REMOVE_OWN}; cd /; cpio -id </share/packages.cpio; "
                 "cpio -id </share/clone.cpio")
        host.sshd = Sshd(host, "alpha")
        web.wait_for_boot()
        yield host


@pytest.fixture(scope="module")
def systemd(host):
    """It has the packages' units. The clone's differ only in PREFIX, and would hide them."""
    host.run("rm -r /usr/local/lib/systemd")
    return Systemd(host)


def install_example_plugin(host, installation, folder):
    shutil.copytree(installation.path(installation.example_plugin), folder)
    run("make", "-C", folder, f"PREFIX={installation.path('')}")
    for name in "wakers.so", "wakers.js":
        shutil.copy(folder / name, host.share)
    host.run(f"set -e; cd {installation.prefix}/lib/xentrail/plugins; cp /share/wakers.* .; "
             "chmod 644 wakers.*")


def test_it_records_reports_and_shows_a_plugin(host, installation, tmp_path):
    xentrail, out = f"{installation.prefix}/bin/xentrail", tmp_path.name
    web = host.guests["web"]
    start_agent(web, f"{installation.prefix}/bin/xentrail-agent")
    job = host.start(f"{xentrail} record -v -e sched --on web -p kprobe:ksys_sync {out}")
    job.expect("step 6")
    web.run("sync; sync; sync")
    job.stop().checked()
    stop_agent(web)

    def ask(question):
        return host.run(f"{xentrail} {question} --json {out}").out

    assert len(ask("""dump --filter 'event == "kprobe.ksys_sync"'""").splitlines()) == 3
    assert 0 <= json.loads(ask("why web"))["waited_share"] < 1
    ran = {row["domain"]: row["running_ns"] for row in json.loads(ask("report runstate"))["vcpus"]}
    assert ran[0] > 0 and ran[web.domid] > 0

    assert "wakers" not in host.run(f"{xentrail} report --list").out
    install_example_plugin(host, installation, tmp_path / "plugin")
    wakers = json.loads(ask("report wakers"))["wakers"]
    assert web.domid in {row["woke"] for row in wakers}

    viewer = host.start(f"{xentrail} view {out}")
    with host.sshd.tunnel_to(viewer.expect(r"http://\S+")[0]) as address, \
            contextlib.closing(Browser()) as page:
        page.open(f"{address}#tab=reports&report=wakers", "#report .plugin-view")
        assert len(page.rows("#report .items")) == len(wakers)
        assert "web" in page.text("#labels") and page.call("takeFaults") == []
    viewer.stop().checked()


@pytest.mark.parametrize("folder", ["/usr/lib/xentrail/bin", "/usr/local/bin"])
def test_a_script_finds_the_drop_ins(host, folder):
    done = host.run(f"""set -e; PATH={folder}:$PATH; echo '0 %(event)x' >defs
        xentrace -D -e sched -T 300ms t; xentrace_format defs <t >printed; wc -l <printed""")
    assert int(done.out) >= summary(done.err)[0] > 0


def test_the_collector_of_the_rpm_records(host):
    shutil.copy(the_rpm(), host.share / "collector.rpm")
    done = host.run("""set -e; mkdir rpm; cd rpm; rpm2cpio /share/collector.rpm | cpio -id
        usr/lib/xentrail/bin/xentrace --describe -D -e sched -T 300ms /tmp/from-rpm""")
    assert host.info("from-rpm")["records"] == summary(done.err)[0] > 0


def sessions(systemd):
    listed = json.loads(systemd.run("xentrail sessions --json").out)["sessions"]
    return {session["name"]: session["state"] for session in listed}


def test_the_units_of_the_agent_and_home_serve_a_session_and_end_it(host, systemd):
    systemd.run("""systemctl start xentrail-agent xentrail-home
        xentrail start --name syncs -e sched.min --on dom0 -p kprobe:ksys_sync syncs; sync""")
    assert sessions(systemd) == {"syncs": "recording"}
    systemd.run("systemctl stop xentrail-home; systemctl stop xentrail-agent")
    for unit in "xentrail-home", "xentrail-agent":
        assert systemd.show(unit, "Result") == "success", systemd.log
    assert host.run("xentrail dump --filter 'node == \"dom0\"' syncs").out.count("ksys_sync") == 1
    assert systemd.run("ls /sys/kernel/tracing/instances").out == ""
    host.assert_at_rest()


def test_an_upgrade_restarts_the_daemon_only_if_it_has_no_sessions(host, systemd):
    def upgrade():
        before = systemd.show("xentrail-home", "MainPID")
        said = systemd.run("PATH=/tmp/debian:$PATH sh /share/postinst configure 0.1.0").err
        return systemd.show("xentrail-home", "MainPID") != before, said

    (host.share / "postinst").write_text(run("dpkg-deb", "--info", DEBS["xentrail"], "postinst"))
    # Debian's two helpers need Perl.
    systemd.run("""mkdir debian; cd debian
        echo '#!/bin/sh' | tee deb-systemd-helper >deb-systemd-invoke
        echo 'systemctl "try-$1" "$2"' >>deb-systemd-invoke; chmod +x *; cd ..
        systemctl start xentrail-home; xentrail start --name night -M 1M -e sched.min night""")
    has_restarted, said = upgrade()
    assert not has_restarted and "its sessions: night." in said
    assert sessions(systemd) == {"night": "recording"}

    systemd.run("xentrail stop night; systemctl start xentrail-flight")
    assert upgrade() == (True, "")
    systemd.run(f"systemctl stop xentrail-home xentrail-flight; rm {RECORDED}/*")


def test_wrong_options_fail_the_start_and_are_not_tried_again(systemd):
    settings = "/run/systemd/system/xentrail-flight.service.d"
    started = systemd.run(f"""mkdir -p {settings}
        printf '[Service]\\nEnvironment="OPTIONS=--keep soon"\\n' >{settings}/override.conf
        systemctl daemon-reload; systemctl start xentrail-flight""", check=False)
    state = systemd.show("xentrail-flight", "ActiveState")
    systemd.run(f"rm -r {settings}; systemctl daemon-reload")
    assert (started.status, state) == (1, "failed")
    assert '"soon" is not a time' in systemd.log


def test_the_flight_recorder_outlasts_home_and_a_kill_and_loses_no_file(host, systemd):
    def records(name):
        return read_json(host.fetch(f"{RECORDED}/{name}"), "info")["records"]

    # Home starts first, so the rings' owner is in its cgroup.
    systemd.run("""systemctl start xentrail-home; systemctl start xentrail-flight
        systemctl stop xentrail-home; xentrail snapshot""")
    assert records("flight.snap1") > 0 and "took-over" not in systemd.log

    pid = systemd.show("xentrail-flight", "MainPID")
    systemd.run(f"""kill -KILL {pid}
        until [ $(systemctl show --value -p MainPID xentrail-flight) != {pid} ] &&
            systemctl -q is-active xentrail-flight; do sleep 1; done""")
    assert sessions(systemd) == {"flight": "recording"}
    killed = host.fetch(f"{RECORDED}/flight.previous").read_bytes()
    assert records("flight.previous") > 0

    # Without the reset, so many starts could pass systemd's limit on their rate.
    systemd.run("""systemctl reset-failed xentrail-flight
        systemctl restart xentrail-flight; systemctl restart xentrail-flight""")
    assert host.fetch(f"{RECORDED}/flight.previous.1").read_bytes() == killed
    assert records("flight.previous.2") > 0 and records("flight.previous") > 0

    systemd.run("systemctl stop xentrail-flight")
    assert systemd.show("xentrail-flight", "Result") == "success", systemd.log
    assert records("flight") > 0
    assert host.run(f"ls /dev/shm; stat -c %a {RECORDED}").out == "700\n"
    host.assert_at_rest()


def test_the_flight_unit_of_the_rpm_starts_and_saves(host, systemd):
    shutil.copy(the_rpm(), host.share / "collector.rpm")
    systemd.run(f"""mkdir -p unpacked {RECORDED}; cd unpacked
        rpm2cpio /share/collector.rpm | cpio -id; mkdir -p /run/systemd/system
        sed 's|/usr/|/tmp/unpacked/usr/|g' usr/lib/systemd/system/xentrail-flight.service \\
            >/run/systemd/system/from-rpm.service
        systemctl daemon-reload; systemctl start from-rpm; systemctl stop from-rpm""")
    assert systemd.show("from-rpm", "Result") == "success", systemd.log
    assert "/tmp/unpacked/usr/bin/xentrail" in systemd.show("from-rpm", "ExecStart")
    assert read_json(host.fetch(f"{RECORDED}/flight"), "info")["ending"] == "complete"
