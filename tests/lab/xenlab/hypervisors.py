"""The hypervisors that are compiled here, from Debian's source, each once in the cache."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from .debian import RELEASE, Archive, cached, output_of
from .paths import PROJECT

SERIES = PROJECT / "xen-patches"
# Leaving out what the tests do not need halves the time of a build.
LEAN = ("EXPERT=y", "DEBUG_INFO=n", "LIVEPATCH=n", "SHADOW_PAGING=n")


@dataclass(frozen=True)
class Recipe:
    options: tuple[str, ...]
    patched: bool = False


RECIPES = {
    "4.17-no-tracing": Recipe(("DEBUG=n", "TRACEBUFFER=n", "HVM=n")),
    # Debian's 4.17 has only the two credit schedulers.
    "4.17-all-schedulers": Recipe(
        ("DEBUG=n", "UNSUPPORTED=y", "SCHED_RTDS=y", "SCHED_NULL=y", "HVM=n")),
    "4.17-unpatched": Recipe(("DEBUG=n",)),
    "4.17-patched": Recipe(("DEBUG=n",), patched=True),
    "4.17-patched-debug": Recipe(("DEBUG=y",), patched=True),
    "4.17-patched-no-tracing": Recipe(("DEBUG=n", "TRACEBUFFER=n"), patched=True),
}


def _fetch_source(folder: Path) -> None:
    archive = Archive(folder, RELEASE, kind="deb-src")
    archive.unpack_source("xen", folder / "tree")
    archive.remove()


def source() -> Path:
    return cached("xen-source", _fetch_source) / "tree"


def patches() -> list[Path]:
    return sorted(SERIES.glob("*.patch"))


def build(tree: Path, options: tuple[str, ...], patch_count: int) -> None:
    output_of(SERIES / "build", "-n", str(patch_count), source(), tree, *LEAN, *options)


def _keep_build(recipe: Recipe, folder: Path) -> None:
    tree = folder / "tree"
    build(tree, recipe.options, len(patches()) if recipe.patched else 0)
    for name in ("xen", "xen-syms"):
        shutil.copy(tree / "xen" / name, folder / name)
    shutil.rmtree(tree)


def series_digest() -> str:
    return hashlib.sha256(b"".join(patch.read_bytes() for patch in patches())).hexdigest()[:12]


def compiled(version: str) -> Path:
    """A folder with `xen` and `xen-syms`. A change to the series gives a new one."""
    recipe = RECIPES[version]
    name = f"xen-{version}-{series_digest()}" if recipe.patched else f"xen-{version}"
    return cached(name, lambda folder: _keep_build(recipe, folder))
