"""Gives each scenario the boot that it names, one emulator at a time. See docs/lab.md."""

import contextlib

import pytest

pytest.register_assert_rewrite("host")

from boots import BOOTS, SOAKED_BOOTS  # noqa: E402
from xenlab import LabError  # noqa: E402

TIDY_UP = """
    [ -d disk ] && { fsfreeze --unfreeze disk; umount disk; }
    lab-tbuf reset
    rm -rf /tmp/* /dev/shm/* /run/xentrail
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "boot(name): the entry of boots.BOOTS that a scenario needs")
    config.addinivalue_line("markers", "long: it runs in `.ci/run`, and not in `make test`")
    config.addinivalue_line("markers", "soak: it runs in `make soak`, and not in `make test`")


def boot_of(test):
    marker = test.get_closest_marker("boot")
    return marker.args[0] if marker else "busy"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for test in items:
        if boot_of(test) in SOAKED_BOOTS:
            test.add_marker("soak")
    items.sort(key=lambda test: list(BOOTS).index(boot_of(test)))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    host = item.funcargs.get("host")
    if report.failed and report.when == "call" and host:
        report.sections.append(("lab logs", str(host.save_logs(f"failed-{item.name}"))))


class Lab:
    def __init__(self):
        self._running = contextlib.ExitStack()
        self._name = self._host = self._failure = None

    def boot(self, name):
        if name != self._name:
            self.power_off()
            self._name = name
            try:
                boot = BOOTS[name]
                self._host = self._running.enter_context(boot.kind(name, **boot.machine))
                boot.prepare(self._host)
            except LabError as error:
                self._failure = error
                if self._host:
                    self._host.save_logs("failed-boot")
        if self._failure:
            pytest.fail(f"the boot {name!r} failed: {self._failure}")
        return self._host

    def is_running(self, host):
        return host is self._host

    def power_off(self):
        self._running.close()
        self._name = self._host = self._failure = None


@pytest.fixture(scope="session")
def lab():
    lab = Lab()
    yield lab
    lab.power_off()


@pytest.fixture
def host(lab, request):
    host = lab.boot(boot_of(request.node))
    earlier_jobs, earlier_guests = len(host.jobs.started), len(host.created)
    yield host
    try:
        for job in host.jobs.started[earlier_jobs:]:
            if job.running:
                job.kill_group()
        for guest in host.created[earlier_guests:]:
            host.run(f"xl destroy {guest.domid}", check=False)
        host.run(TIDY_UP, check=False)
    except LabError:
        # The next scenario boots afresh, so this boot's logs must move out of its way.
        lab.power_off()
        host.logs.rename(host.logs.with_name(f"{host.logs.name}-died-{host.jobs.started[-1].pid}"))
        raise


@pytest.fixture
def victim(host, scheduler):
    """In the boots for `why`. Afterwards every domain rests, with no limits."""
    yield host.guests["victim"]
    host.run("; ".join(f"xl vcpu-pin {name} all all; xl sched-{scheduler} -d {name} -c 0 -w 256"
                       for name in (0, *host.guests)))
    for guest in host.guests.values():
        guest.load()


@pytest.fixture
def other(host, victim):
    return host.guests["other"]
