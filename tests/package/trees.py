"""Running make and other tools, and looking at the trees that they leave."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from programs import BUILD, PROJECT

DEBS = {deb.name.partition("_")[0]: deb for deb in sorted((BUILD / "deb").glob("*.deb"))}
# From the file list of XCP-ng 8.2's xen-dom0-tools.
OWNED_ON_XCP_NG = {"usr/sbin/xentrace", "usr/bin/xentrace_format", "usr/share/man/man8/xentrace.8",
                   "usr/share/man/man1/xentrace_format.1"}
OUTER_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "DESTDIR", "PREFIX")


def attempt(*command, **settings):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False,
                          timeout=900, **settings)


def run(*command, **settings):
    done = attempt(*command, **settings)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def environment(*dropped, **added):
    return {name: value for name, value in os.environ.items()
            if name not in (*OUTER_MAKE, *dropped)} | added


def make(*arguments, folder=PROJECT, **settings):
    settings.setdefault("env", environment())
    return attempt("make", "-s", f"-j{os.cpu_count()}", *arguments, cwd=folder, **settings)


def everything_in(root):
    return {str(path.relative_to(root)) for path in root.rglob("*")}


def files_in(root):
    return {name for name in everything_in(root)
            if (root / name).is_symlink() or not (root / name).is_dir()}


def places(names):
    """As they would collide: /bin is /usr/bin, and a page is the same page when compressed."""
    return {"usr/" + name.removeprefix("usr/").removesuffix(".gz") for name in names}


def the_rpm():
    (rpm,) = (BUILD / "rpm").glob("*.rpm")
    return rpm


@dataclass
class Installation:
    """A tree that is meant to be the root of a machine."""

    root: Path
    prefix: str
    library_folder: str
    example_plugin: str

    def path(self, name):
        return self.root / self.prefix[1:] / name
