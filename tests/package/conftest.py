"""The two ways in which xentrail reaches a machine: as packages, and from a clone."""

import shutil

import pytest
from programs import BUILD, PROJECT
from trees import DEBS, Installation, environment, make, run


@pytest.fixture(scope="session", autouse=True)
def own_index_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    root = tmp_path_factory.mktemp("packages")
    for deb in DEBS.values():
        run("dpkg-deb", "--extract", deb, root)
    return Installation(root, "/usr", "lib/x86_64-linux-gnu",
                        "share/doc/libxentrail-dev/examples/plugin")


def commit_working_tree(origin):
    """As it is now, so that changes are tested before they are committed."""
    plain = {"PATH": environment()["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", f"--git-dir={origin}", f"--work-tree={PROJECT}",
           "-c", "user.name=test", "-c", "user.email=test@xentrail.invalid"]
    run("git", "init", "--bare", origin, env=plain)
    if BUILD.is_relative_to(PROJECT):
        (origin / "info/exclude").write_text(f"/{BUILD.relative_to(PROJECT)}\n")
    run(*git, "add", "--all", cwd=PROJECT, env=plain)
    run(*git, "commit", "--message", "The working tree", env=plain)


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    scratch, root = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("clone")
    checkout = scratch / "a checkout"
    commit_working_tree(scratch / "origin")
    run("git", "clone", (scratch / "origin").as_uri(), checkout)
    # Optimising would treble the time, and the packages' programs are optimised.
    done = make("install", f"DESTDIR={root}", "CFLAGS=-O0", folder=checkout,
                env=environment("BUILD"))
    assert (done.returncode, done.stderr) == (0, "")
    assert run("git", "status", "--porcelain", cwd=checkout) == ""
    shutil.rmtree(scratch)
    return Installation(root, "/usr/local", "lib", "share/doc/xentrail/examples/plugin")


@pytest.fixture(scope="session", params=["packages", "clone"])
def installation(request):
    return request.getfixturevalue(request.param)
