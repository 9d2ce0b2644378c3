"""Probes, sockets and breakpoints in guests with each Linux of docs/support.md."""

import pytest
import test_probes as probes
from agents import start_agent
from host import tags
from shop import AGENT, UNHARMED, Gdb, Store, add_debugging, add_stores, parse_answers
from socket_truth import check_every_call, check_rarer_ways
from test_breakpoints import await_halt, values
from xenlab.kernels import boot_guest_with

pytestmark = pytest.mark.boot("kernels")


@pytest.fixture(scope="module", params=[
    "5.10", pytest.param("6.12", marks=pytest.mark.soak), "recent"])
def web(lab, request):
    """It has the name that the scenarios of test_probes.py expect."""
    host = lab.boot("kernels")
    guest = host.guests["web"] = boot_guest_with(host, request.param, "web", add_stores)
    guest.kernel = request.param
    guest.run("ip link set lo up")
    start_agent(guest, AGENT)
    yield guest
    if lab.is_running(host):
        guest.destroy()


def test_probes(host, web):
    probes.test_user_probes_see_every_call_with_its_values(host)
    probes.check_kernel_probes(host, "web")


def test_sockets(host, web):
    if web.kernel != "5.10":
        check_every_call(host, web)
        check_rarer_ways(host, web)
        return
    assert "socket" not in host.run("xentrail nodes web").out
    refused = host.run("xentrail record --on web --sockets -T 1ms out", check=False)
    assert tags(refused.err) == {"probe-unsupported"} and "BPF is too old" in refused.err


@pytest.mark.parametrize("by, halted, passed", [
    ("--user alice", "127.0.0.1 8080 alice", "127.0.0.1 8080 bob"),
    ("--user alice --by peer --is ::1", "::1 8080 alice", "127.0.0.1 8080 alice")],
    ids=["tag", "peer"])
def test_breakpoints(host, web, by, halted, passed):
    if host.run("which gdb", check=False).status:
        host.install(add_debugging)
    store = Store(web)
    try:
        job = host.start(f"xentrail break --on web --process store --at handle_order {by}")
        job.expect(r"\A\d+\n")
        other, = parse_answers(web.run(f"lab-customers -n 2 {passed}").out).values()
        order = web.start(f"lab-customers -n 1 {halted}")
        await_halt(job)
        gdb = Gdb(host)
        gdb.ask(f"target remote | xentrail attach {job.pid}")
        assert values(gdb.ask("print order->user")) == ['"alice"']
        assert "add_tax (" in gdb.ask("break add_tax", "continue").split("Continuing")[1]
        gdb.ask("detach")
        assert other == {"web": 2} and parse_answers(order.wait().out) == {"alice": {"web": 1}}
        job.stop().checked()
        assert store.find_harm(until_none=True) == UNHARMED
    finally:
        store.end()
