"""Each thread of the recording half, at work under ThreadSanitizer."""

import signal

import pytest
from agents import without_vchan
from recordings import SYNCS, lend_libxml2
from shop import Gdb
from xenlab import BUILD

pytestmark = pytest.mark.boot("agents")

# Every process writes a log, and verbosity makes it do so even if there is no race.
XENTRAIL = "env TSAN_OPTIONS=log_path=/tmp/tsan/log:verbosity=1 tsan-xentrail"


def add_sanitized(archive):
    archive.add_programs({"tsan-xentrail": BUILD / "threaded/xentrail"})


@pytest.fixture(autouse=True)
def no_races(host):
    if host.run("which tsan-xentrail", check=False).status:
        host.install(add_sanitized)
    host.run("mkdir tsan")
    yield
    logs = host.run("cat tsan/*").out
    assert "Running under ThreadSanitizer" in logs
    assert "WARNING: ThreadSanitizer" not in logs, logs


def end_a_guest(host):
    host.create_guest("passing").destroy()


def test_the_sink_and_the_domain_watcher_beside_a_new_owner(host):
    job = host.begin(f"{XENTRAIL} record -e sched --domain web,dom0 --rotate-time 300ms t.zst")
    end_a_guest(host)
    host.run(f"kill -KILL {job.owner}")
    job.expect(r"\[took-over\]")
    assert " parts) " in job.stop().checked().err


def test_the_snapshot_writer_at_a_signal_and_at_a_guests_end(host):
    job = host.begin(f"{XENTRAIL} record -e sched -M 1M --on-crash t")
    job.signal(signal.SIGUSR1)
    end_a_guest(host)
    job.expect(r"to t\.snap1;")
    job.expect(r"to t\.end1;")
    job.stop().checked()


def test_a_sink_that_is_abandoned(host):
    host.run("mkfifo pipe")
    host.start("sleep 1000 <pipe")
    job = host.begin(f"{XENTRAIL} record -e all -T 2 pipe")
    job.expect(r"\[waiting\]")
    host.run(f"kill -INT {job.pid}; kill -TERM {job.pid}")
    assert job.wait().status == 1


def test_a_whole_host_snapshot_beside_the_live_reader(host):
    job = host.start(f"{lend_libxml2(host)} {XENTRAIL} record -v -e sched.min -M 1M --on web "
                     f"""{SYNCS} --live --trigger 'node == "web"' out""")
    job.expect("step 6")
    host.guests["web"].run("sync")
    job.expect("saved the whole host")
    job.stop().checked()


def test_the_relay_of_a_channel_through_xenstore(host):
    with without_vchan(host.guests["web"]):
        assert "web: its data is safely stored" in host.run(
            f"{XENTRAIL} record -v -e sched.min --on web {SYNCS} --follow -T 1 out").err


@pytest.mark.boot("shop")
def test_the_keepalives_to_gdb(host):
    job = host.start(f"{XENTRAIL} break --on web2 --process store --at handle_order --user alice")
    job.expect(r"\A\d+\n")
    orders = host.shop.start_orders("alice")
    job.expect("has halted")
    gdb = Gdb(host)
    assert "handle_order" in gdb.ask(f"target remote | {XENTRAIL} attach", "shell sleep 1.5", "bt")
    gdb.ask("detach")
    orders.wait().checked()
    job.stop().checked()
