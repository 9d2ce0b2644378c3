"""What xen-patches/build refuses. The lab builds real hypervisors with it."""

import subprocess

import pytest
from programs import PROJECT


@pytest.fixture
def source(tmp_path):
    tree = tmp_path / "my xen"
    for folder in "xen/common", "config", "tools/flask":
        (tree / folder).mkdir(parents=True)
    (tree / "Config.mk").touch()
    (tree / "xen/common/trace.c").write_text("not what the series expects\n")
    (tree / "xen/Makefile").write_text(
        "export XEN_VERSION       = 4\nexport XEN_SUBVERSION    = 17\n")
    return tree


def refusal(*arguments):
    done = subprocess.run([PROJECT / "xen-patches/build", *arguments], capture_output=True,
                          text=True, check=False, timeout=60)
    assert done.returncode == 1
    return done.stderr


def test_a_folder_that_is_not_xen_is_named(source, tmp_path):
    assert "name the top folder" in refusal(source / "xen", tmp_path / "out")


def set_minor_version(source, minor):
    makefile = source / "xen/Makefile"
    makefile.write_text(makefile.read_text().replace("17", minor))


@pytest.mark.parametrize("minor", ["2", "19", "21"])
def test_another_release_is_named_and_nothing_is_written(source, tmp_path, minor):
    set_minor_version(source, minor)
    assert f"is Xen 4.{minor}; name the source of 4.17 or 4.20" in refusal(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("minor, writer", [("17", "__trace_var"), ("20", "trace")])
def test_the_series_is_that_of_the_sources_release(source, tmp_path, minor, writer):
    set_minor_version(source, minor)
    refusal(source, tmp_path / "out")
    assert f"@@ void {writer}(" in (tmp_path / "out/xen/common/trace.c.rej").read_text()


def test_both_series_add_the_same_interface():
    def added_to_public_headers(patch):
        diffs = patch.read_text().split("diff --git a/")
        return [line for diff in diffs if diff.startswith("xen/include/public/")
                for line in diff.splitlines() if line.startswith("+")]

    old, new = ({patch.name: added_to_public_headers(patch) for patch in folder.glob("*.patch")
                 if "-arm-" not in patch.name}
                for folder in (PROJECT / "xen-patches", PROJECT / "xen-patches/4.20"))
    assert old == new and any(new.values())


def test_a_folder_of_the_user_is_not_replaced(source):
    assert "was not made by this script" in refusal(source, source)
    assert (source / "Config.mk").exists()


def test_a_patch_that_does_not_apply_is_named_and_the_source_left_alone(source, tmp_path):
    before = sorted(source.rglob("*"))
    for _ in range(2):
        assert "0001-" in refusal(source, tmp_path / "out")
    assert sorted(source.rglob("*")) == before


def test_an_option_needs_a_value(source, tmp_path):
    assert "DEBUG=y" in refusal(source, tmp_path / "out", "DEBUG")


def test_an_earlier_output_is_not_replaced_while_it_is_the_source(source):
    (source / ".xentrail").touch()
    assert "both source and output" in refusal(source, source / ".")
    assert (source / "Config.mk").exists()
