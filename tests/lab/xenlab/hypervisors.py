"""The hypervisors that are compiled here, from Debian's source, each once in the cache."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from .debian import RELEASE, Archive, cached, output_of
from .paths import PROJECT

PATCHES = PROJECT / "xen-patches"
SERIES = {"4.17": PATCHES, "4.20": PATCHES / "4.20"}
DEBIAN_RELEASE_OF_SOURCE = {"4.17": RELEASE, "4.20": "trixie"}
# Leaving out what the tests do not need halves the time of a build.
LEAN = ("EXPERT=y", "DEBUG_INFO=n", "LIVEPATCH=n", "SHADOW_PAGING=n")
FOR_ARM = ("XEN_TARGET_ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-")


@dataclass(frozen=True)
class Recipe:
    options: tuple[str, ...]
    patched: bool = False
    release: str = "4.17"
    environment: tuple[str, ...] = ()


RECIPES = {
    # Debian's 4.17 has only the two credit schedulers, and no XSM. XenServer's has SILO by default.
    "4.17-schedulers-silo": Recipe(
        ("DEBUG=n", "UNSUPPORTED=y", "SCHED_RTDS=y", "SCHED_NULL=y", "HVM=n",
         "XSM=y", "XSM_FLASK=n", "XSM_SILO=y", "XSM_SILO_DEFAULT=y")),
    # Debian's has no shadow paging, without which a PV guest cannot migrate.
    "4.17-shadow": Recipe(("DEBUG=n", "SHADOW_PAGING=y", "HVM=n")),
    "4.17-unpatched": Recipe(("DEBUG=n",)),
    "4.17-patched": Recipe(("DEBUG=n",), patched=True),
    "4.17-patched-debug": Recipe(("DEBUG=y",), patched=True),
    "4.17-patched-no-tracing": Recipe(("DEBUG=n", "TRACEBUFFER=n"), patched=True),
    "4.20-patched-debug": Recipe(("DEBUG=y",), patched=True, release="4.20"),
    "4.20-patched-debug-arm": Recipe(("DEBUG=y",), True, "4.20", FOR_ARM),
}


def _fetch_source(release: str, folder: Path) -> None:
    archive = Archive(folder, DEBIAN_RELEASE_OF_SOURCE[release], kind="deb-src")
    archive.unpack_source("xen", folder / "tree")
    archive.remove()


def source(release: str) -> Path:
    if release not in SERIES:
        raise SystemExit(f"xen-patches: no series is for Xen {release}; "
                         f"set XEN_RELEASE to {' or '.join(SERIES)}")
    return cached(f"xen-source-{release}", lambda folder: _fetch_source(release, folder)) / "tree"


def _build(recipe: Recipe, folder: Path) -> None:
    tree = folder / "tree"
    mode = [] if recipe.patched else ["--unpatched"]
    output_of("env", *recipe.environment, PATCHES / "build", *mode, source(recipe.release), tree,
              *LEAN, *recipe.options)
    for name in ("xen", "xen-syms"):
        shutil.copy(tree / "xen" / name, folder / name)
    shutil.rmtree(tree)


def series_digest(release: str) -> str:
    series = b"".join(patch.read_bytes() for patch in sorted(SERIES[release].glob("*.patch")))
    return hashlib.sha256(series).hexdigest()[:12]


def compiled(version: str) -> Path:
    """A folder with `xen` and `xen-syms`. A change to the series gives a new one."""
    recipe = RECIPES[version]
    suffix = f"-{series_digest(recipe.release)}" if recipe.patched else ""
    return cached(f"xen-{version}{suffix}", lambda folder: _build(recipe, folder))
