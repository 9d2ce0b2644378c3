"""make install and make uninstall, and what a developer does with the result."""

import os
import shutil

import pytest
from programs import PROJECT, SAMPLES
from trees import (OWNED_ON_XCP_NG, attempt, environment, everything_in, files_in, make, places,
                   run)
from xenlab import parts

# What scripts may have come to rely on.
LONG_STANDING = """
    bin/xentrail bin/xentrail-gen bin/xentrail-agent bin/xentrace bin/xentrace_format
    include/xentrail/plugin.h include/xentrail/tracepoint.h include/xentrail/user.h
    lib/libxentrail.a lib/libxentrail.so lib/libxentrail.so.1 lib/pkgconfig/xentrail.pc
    lib/xentrail/plugins/sources/ctf.so share/xentrail/events/events.xsd
    share/xentrail/events/sched.xml share/xentrail/clickhouse/starved.sql""".split()


@pytest.fixture(scope="module")
def programs_by_prefix(tmp_path_factory):
    """Keeps build/xentrail as it is."""
    return tmp_path_factory.mktemp("prefixed")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "a root").mkdir()
    return tmp_path / "a root"


@pytest.fixture
def place(root, programs_by_prefix):
    def place(target, prefix="/usr/local", *more, status=0, **settings):
        done = make(target, f"DESTDIR={root}", f"PREFIX={prefix}", *more,
                    f"PREFIXED={programs_by_prefix}/{prefix.count('/')}", **settings)
        assert done.returncode == status, done.stderr
        return done.stderr

    return place


def contents(root):
    return {name: os.readlink(root / name) if (root / name).is_symlink()
            else (root / name).read_bytes() for name in files_in(root)}


def test_all_is_there_and_readable_whatever_the_umask(place, root):
    assert place("install", umask=0o077) == ""
    local = root / "usr/local"
    pages = [f"share/man/man{page.suffix[1]}/{page.name}"
             for page in (PROJECT / "docs/man").iterdir()]
    units = [f"lib/systemd/system/xentrail-{name}.service" for name in ("agent", "home", "flight")]
    assert [name for name in LONG_STANDING + pages + units if not (local / name).is_file()] == []
    assert {path.stat().st_mode & 0o777 for path in root.rglob("*")} == {0o644, 0o755}
    assert run(local / "bin/xentrace", "-V") == "xentrace v1.2\n"
    assert "ExecStart=/usr/local/bin/xentrail home" in (local / units[1]).read_text()


def test_uninstall_leaves_nothing_after_two_installs(place, root):
    place("install")
    place("install")
    assert place("uninstall") == ""
    assert everything_in(root) == set()


def test_uninstall_keeps_what_it_found_and_what_the_user_added(place, root):
    (root / "usr/local/bin").mkdir(parents=True)
    place("install")
    (root / "usr/local/lib/xentrail/plugins/mine.so").write_text("")
    place("uninstall")
    assert files_in(root) == {"usr/local/lib/xentrail/plugins/mine.so"}
    assert sorted(os.listdir(root / "usr/local")) == ["bin", "lib"]


def test_the_owners_configuration_is_neither_replaced_nor_removed(place, root):
    config = root / "etc/xentrail/agent.conf"
    place("install-agent")
    assert "\nhome = dom0\n" in config.read_text()
    config.write_text("home = 7\n")
    place("install-agent")
    place("uninstall")
    assert contents(root) == {"etc/xentrail/agent.conf": b"home = 7\n"}


def test_uninstall_with_another_prefix_says_so_and_removes_nothing(place, root):
    place("install")
    before = everything_in(root)
    assert "give the PREFIX and DESTDIR" in place("uninstall", "/usr", status=2)
    assert everything_in(root) == before


def test_under_usr_no_name_of_xens_packages_is_taken(place, root):
    place("install", "/usr")
    debians = places(files_in(parts.tools()))
    assert "usr/bin/xentrace_format" in debians
    assert places(files_in(root)) & (debians | OWNED_ON_XCP_NG) == set()
    assert not (root / "usr/bin/xentrace").exists()


def test_the_private_folder_on_path_gives_our_drop_ins_and_their_pages(installation):
    path = f"{installation.path('lib/xentrail/bin')}:/usr/bin:/bin"
    assert run("sh", "-c", "xentrace --help", env={"PATH": path}).count("--on-crash")
    for name in "xentrace", "xentrace_format":
        assert "xentrail" in run("man", name, env={"PATH": path})


def test_a_xen_that_was_built_from_source_keeps_its_files(place, root):
    for name in "bin/xentrace_format", "share/man/man1/xentrace_format.1.gz":
        (root / "usr/local" / name).parent.mkdir(parents=True)
        shutil.copy(parts.tools() / "usr" / name, root / "usr/local" / name)
    (root / "usr/local/bin/xentrace").symlink_to("../sbin/xentrace")
    xens = contents(root)
    assert place("install").count("is not xentrail's, and stays as it is") == 3
    assert contents(root).items() > xens.items()
    place("uninstall")
    assert contents(root) == xens


def test_a_name_that_xen_took_back_is_not_uninstalled(place, root):
    place("install")
    run("install", parts.tools() / "usr/bin/xentrace_format", root / "usr/local/bin")
    place("uninstall")
    assert files_in(root) == {"usr/local/bin/xentrace_format"}


def test_our_own_earlier_drop_ins_are_replaced(place, root, packages):
    shutil.copytree(packages.path("lib/xentrail/bin"), root / "usr/local/bin")
    assert place("install") == ""
    place("uninstall")
    assert files_in(root) == set()


@pytest.mark.parametrize("prefix", ["local", "/opt/a&b"])
def test_a_prefix_that_cannot_work_is_refused(place, root, prefix):
    assert f'PREFIX is "{prefix}"' in place("install-descriptions", prefix, status=2)
    assert everything_in(root) == set()


def test_a_program_is_built_and_traced_with_what_was_installed(installation, tmp_path):
    libraries = installation.path(installation.library_folder)
    installed = environment(
        PATH=f"{installation.path('bin')}:/usr/bin:/bin", LD_LIBRARY_PATH=str(libraries),
        PKG_CONFIG_LIBDIR=str(libraries / "pkgconfig"),
        PKG_CONFIG_SYSROOT_DIR=str(installation.root))
    (tmp_path / "a.xml").write_text(
        '<events version="1"><event name="a.b"><field name="n" type="u32"/></event></events>')
    (tmp_path / "a.c").write_text('#include "a.h"\nint main(void) { trace_a_b(4711); }\n')
    said = run("sh", "-ec", """xentrail-gen header a.xml >a.h
        cc -o a a.c $(pkg-config --cflags --libs xentrail)
        xentrail-agent run -o out -- ./a
        xentrail dump out""", cwd=tmp_path, env=installed)
    assert "a.b" in said and "4711" in said
    assert "libxentrail.so.1" in run("readelf", "-d", tmp_path / "a")


def test_the_installed_plugin_reads_others_ctf(installation):
    found = environment(XENTRAIL_PLUGIN_PATH=str(installation.path("lib/xentrail/plugins")))
    assert run(installation.path("bin/xentrail"), "dump", SAMPLES / "lttng-ust", env=found)


def test_systemd_finds_no_fault_in_the_units(installation, tmp_path):
    root = tmp_path / "root"
    shutil.copytree(installation.root, root, symlinks=True)
    shutil.copytree("/lib/systemd/system", root / "usr/lib/systemd/system", symlinks=True)
    (root / "bin").mkdir()
    shutil.copy("/bin/sh", root / "bin")
    units = sorted(unit.name for unit in installation.root.rglob("*.service"))
    verify = ["systemd-analyze", "verify", f"--root={root}", "--man=no", "--recursive-errors=no"]
    done = attempt(*verify, *units)
    assert (len(units), done.returncode, done.stdout + done.stderr) == (3, 0, "")
    (root / installation.prefix[1:] / "bin/xentrail").unlink()
    assert "is not executable" in attempt(*verify, *units).stderr
