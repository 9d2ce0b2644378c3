"""No recorder replaces a capture unasked. tests/cli/test_overwriting.py has the other commands."""

import signal

import pytest
from host import read_json, summary, tags


@pytest.fixture
def unchanged(host):
    """There is a capture called `old`. It returns whether that is still as it was."""
    host.run("xentrail record -e sched -T 0.2 old; cp old .copy")
    return lambda name="old": host.run(f"cmp {name} .copy", check=False).status == 0


@pytest.mark.parametrize("options", ["", "-z", "-M 1M", "--live --filter 'cpu == 9'"])
def test_record_replaces_a_capture_only_by_force(host, unchanged, options):
    refused = host.run(f"xentrail record -e sched -T 0.2 {options} old", check=False)
    assert (refused.status, tags(refused.err), unchanged()) == (1, {"output-exists"}, True)
    host.assert_at_rest()
    forced = host.run(f"xentrail record --force -e sched -T 0.2 {options} old")
    assert host.info("old")["records"] == summary(forced.err)[0] > 0
    assert not unchanged() and host.run("ls; stat -c %a old").out == "old\n600\n"


def test_start_snapshot_and_recover_replace_a_capture_only_by_force(host, unchanged):
    def refusal(words):
        return tags(host.run(f"xentrail {words}", check=False).err)

    daemon = host.start("xentrail home")
    daemon.expect("is ready")
    assert refusal("start old") == {"output-exists"}
    host.run("xentrail start --force -M 1M -e sched old")
    assert refusal("snapshot --force old") == {"output-in-use"} and unchanged()
    daemon.stop(signal.SIGTERM).checked()
    assert not unchanged()

    job = host.begin("xentrail record -M 1M -e sched flight")
    for command in "snapshot", "recover":
        host.run("cp .copy old")
        assert refusal(f"{command} old") == {"output-exists"} and unchanged()
        saved = host.run(f"xentrail {command} --force old")
        assert host.info("old")["records"] == summary(saved.err)[0] and not unchanged()
        if job.running:
            job.stop(signal.SIGKILL)


@pytest.mark.parametrize("command", [
    "record -T 0.1 --ready-file old new", "home --ready-file old", "top -i 100ms --prometheus old"])
def test_a_side_output_never_replaces_a_capture(host, unchanged, command):
    refused = host.run(f"xentrail {command}", check=False)
    assert (refused.status, tags(refused.err), unchanged()) == (1, {"output-exists"}, True)


@pytest.mark.parametrize("program", ["xentrail record --force", "xentrace"])
def test_a_disk_below_the_reserve_keeps_the_old_capture(host, unchanged, program):
    refused = host.run("mkdir disk; mount -t tmpfs -o size=40m tmpfs disk; cp old disk; "
                       f"{program} -T 0.2 disk/old", check=False)
    assert (refused.status, tags(refused.err), unchanged("disk/old")) == (1, {"disk-reserve"}, True)
    assert host.run("ls disk").out == "old\n"


def test_the_drop_in_writes_over_the_file_itself_as_the_stock_tool_does(host, unchanged):
    result = host.run("ln old hard; xentrace -D -e pv -T 0.2 old")
    assert len(host.capture("hard").records) == summary(result.err)[0] and not unchanged()


@pytest.mark.parametrize("program", ["xentrail record", "xentrace -D"])
def test_a_second_rotated_run_keeps_every_part_of_the_first(host, program):
    folder = f"parts-{program.split()[0]}"
    first, second = (host.run(f"{program} -e sched --rotate-time 300ms -T 1 t") for _ in range(2))
    assert "earlier-part" in tags(second.err) - tags(first.err)
    host.run(f"mkdir /share/{folder}; cp t* /share/{folder}")
    assert read_json(host.share / folder, "info")["records"] == (
        summary(first.err)[0] + summary(second.err)[0])
