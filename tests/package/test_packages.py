"""The Debian packages and the rpm, as their own tools see them."""

import re
import subprocess

import pytest
from programs import BUILD
from trees import (DEBS, OWNED_ON_XCP_NG, attempt, environment, files_in, make, places, run,
                   the_rpm)
from xenlab import parts

# Each dates from rpm 4.6 or earlier.
OLD_RPM_FEATURES = {"rpmlib(CompressedFileNames)", "rpmlib(FileDigests)",
                    "rpmlib(PayloadFilesHavePrefix)"}
# Each is in the table of systemd 219's parser.
OLD_SYSTEMD_SETTINGS = set("""
    Description Documentation ConditionPathExists After Before WantedBy Type Environment
    RuntimeDirectory WorkingDirectory ExecStartPre ExecStart ExecStartPost ExecStopPost KillMode
    Restart RestartSec RestartPreventExitStatus""".split())
SONAME = rb"\0(lib[\w+-]+\.so(?:\.\d+)+)(?=\0)"
WANTED = "etc/systemd/system/multi-user.target.wants"


def files_of(package):
    lines = run("dpkg-deb", "--contents", DEBS[package]).splitlines()
    assert {line.split()[1] for line in lines} == {"root/root"}
    return {line.split()[5].removeprefix("./") for line in lines if line[0] != "d"}


def relations(package, field):
    listed = run("dpkg-deb", "--field", DEBS[package], field).split(",")
    return {entry.split()[0] for entry in listed if entry.strip()}


def test_lintian_has_no_error_and_no_warning():
    assert sorted(DEBS) == ["libxentrail-dev", "libxentrail1", "xentrail", "xentrail-agent"]
    assert run("lintian", "--no-cfg", "--allow-root", "--no-override", "--fail-on", "error,warning",
               *DEBS.values()) == ""


@pytest.mark.parametrize("package, files", {
    "xentrail": "usr/bin/xentrail usr/lib/xentrail/bin/xentrace"
                " usr/lib/xentrail/bin/xentrace_format"
                " lib/systemd/system/xentrail-home.service usr/share/man/man1/xentrail.1.gz"
                " lib/systemd/system/xentrail-flight.service usr/lib/xentrail/keep-flight",
    "xentrail-agent": "usr/bin/xentrail-agent lib/systemd/system/xentrail-agent.service"
                      " usr/share/man/man1/xentrail-agent.1.gz etc/xentrail/agent.conf",
    "libxentrail1": "usr/lib/x86_64-linux-gnu/libxentrail.so.1",
    "libxentrail-dev": "usr/bin/xentrail-gen usr/include/xentrail/plugin.h"
                       " usr/include/xentrail/tracepoint.h usr/lib/x86_64-linux-gnu/libxentrail.so",
}.items(), ids=lambda text: text.split()[0])
def test_each_file_is_in_its_package_and_no_other(package, files):
    assert files_of(package) >= set(files.split())
    for other in DEBS.keys() - {package}:
        assert files_of(package) & files_of(other) == set()


def test_the_packages_have_all_that_make_install_has(packages, clone):
    def names(installation):
        return {name.rpartition("/")[2].removesuffix(".gz") for name in files_in(installation.root)}

    assert names(clone) - names(packages) == {"installed-files", "LICENSE"}


def test_no_package_shares_a_file_with_xens(packages):
    ours = files_in(packages.root) | {name[1:] for name in run("rpm", "-qpl", the_rpm()).split()}
    assert places(ours) & (places(files_in(parts.tools())) | OWNED_ON_XCP_NG) == set()
    assert {"usr/bin/xentrace", "usr/share/man/man1/xentrace.1"} & places(ours) == set()


@pytest.mark.parametrize("package", ["xentrail", "xentrail-agent", "libxentrail-dev"])
def test_every_library_that_a_program_names_is_depended_on(package, packages):
    """dpkg-shlibdeps does not see those that are loaded on demand."""
    programs = [packages.root / name for name in files_of(package) if "/bin/" in name]
    libraries = {f"*/lib/x86_64-linux-gnu/{name.decode()}" for program in programs
                 for name in re.findall(SONAME, program.read_bytes())}
    owners = run("dpkg-query", "--search", *libraries)
    needed = {line.partition(":")[0] for line in owners.splitlines()}
    assert "libc6" in needed and needed <= relations(package, "Depends")


def test_dpkg_installs_upgrades_and_purges_them(tmp_path):
    def dpkg(*arguments):
        run("dpkg", f"--root={tmp_path}", "--log=/dev/null", "--force-depends", "--force-not-root",
            "--force-script-chrootless", *arguments,
            env=environment(PATH="/usr/sbin:/usr/bin:/sbin:/bin"))

    def enabled():
        return sorted(link.name for link in (tmp_path / WANTED).iterdir())

    (tmp_path / "var/lib/dpkg/updates").mkdir(parents=True)
    dpkg("--install", *DEBS.values())
    assert enabled() == ["xentrail-agent.service", "xentrail-home.service"]
    assert run(tmp_path / "usr/bin/xentrail", "-V") == run(BUILD / "xentrail", "-V")

    (tmp_path / WANTED / "xentrail-home.service").unlink()
    (tmp_path / WANTED / "xentrail-flight.service").symlink_to(
        "/lib/systemd/system/xentrail-flight.service")
    (tmp_path / "etc/xentrail/agent.conf").write_text("home = 7\n")
    dpkg("--install", *DEBS.values())
    assert enabled() == ["xentrail-agent.service", "xentrail-flight.service"]
    assert (tmp_path / "etc/xentrail/agent.conf").read_text() == "home = 7\n"

    dpkg("--purge", *DEBS)
    assert [name for name in files_in(tmp_path) if not name.startswith("var/lib/dpkg/")] == []


@pytest.mark.parametrize("target", ["deb", "rpm"])
def test_packages_are_refused_without_xen(target):
    done = make(target, "XEN=0")
    assert done.returncode and "leave out XEN=0" in done.stderr


def test_the_rpm_asks_nothing_that_rpm_4_11_lacks():
    def query(*options):
        return run("rpm", "-qp", *options, the_rpm())

    assert {line.split()[0] for line in query("--requires").splitlines()} <= OLD_RPM_FEATURES
    assert query("--qf", "%{PAYLOADFORMAT} %{PAYLOADCOMPRESSOR} %{ARCH}") == "cpio gzip x86_64"
    assert query("--recommends", "--suggests", "--scripts") == ""
    # It checks these two, and passes over the newer digests.
    assert "(none)" not in query("--qf", "%{SIGMD5} %{SHA1HEADER}")


@pytest.fixture
def rpm_root(tmp_path):
    archive = subprocess.run(["rpm2cpio", the_rpm()], capture_output=True, check=True).stdout
    subprocess.run([parts.tools() / "bin/busybox", "cpio", "-id"], input=archive, cwd=tmp_path,
                   capture_output=True, check=True)
    return tmp_path


def test_the_rpm_holds_the_static_programs(rpm_root):
    for name in "usr/lib/xentrail/bin/xentrace", "usr/bin/xentrail", "usr/bin/xentrail-agent":
        program = rpm_root / name
        assert run(program, "-V") == run(BUILD / program.name, "-V")
        assert "no dynamic section" in attempt("readelf", "-d", program).stdout
    assert (rpm_root / "usr/lib/xentrail/man/man1/xentrace.1.gz").is_file()
    assert (rpm_root / "usr/share/man/man1/xentrail.1.gz").is_file()


def test_the_units_of_the_rpm_use_only_what_systemd_219_has(rpm_root):
    units = list((rpm_root / "usr/lib/systemd/system").iterdir())
    settings = {setting for unit in units
                for setting in re.findall(r"(?m)^(\w+)=(.*)", unit.read_text())}
    assert len(units) == 3 and {name for name, _ in settings} <= OLD_SYSTEMD_SETTINGS
    assert {value for name, value in settings if name == "Type"} == {"simple"}
    ours = {path for _, value in settings for path in re.findall(r"/usr/[\w/-]+", value)}
    assert len(ours) == 3 and all((rpm_root / path[1:]).is_file() for path in ours)
    # In place of LogsDirectory=.
    assert re.search(r"(?m)^drwx------ .* /var/log/xentrail$", run("rpm", "-qplv", the_rpm()))
