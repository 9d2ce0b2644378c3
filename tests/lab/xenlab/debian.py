"""Debian packages, unpacked into the cache. Nothing here installs anything or needs root."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .errors import LabError
from .paths import CACHE

RELEASE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise LabError(f"`{words}` failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """The cache's folder `name`. `make` fills it once, and a failure leaves nothing behind."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        print(f"lab: preparing {name} in {CACHE}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            unfinished = Path(scratch) / name
            unfinished.mkdir()
            make(unfinished)
            unfinished.rename(folder)
    return folder


def configured_mirror(label: str) -> str | None:
    """The address from which this machine's apt takes the archive with that label."""
    query = ("--format", "$(REPO_URI)", "Origin: Debian", f"Label: {label}")
    mirrors = output_of("apt-get", "indextargets", *query).split()
    return mirrors[0] if mirrors else None


def main_mirror() -> str:
    mirror = configured_mirror("Debian")
    if not mirror:
        raise LabError("apt knows no Debian mirror; configure one and run `apt-get update`")
    return mirror


class Archive:
    """One Debian release, through an apt state of our own."""

    def __init__(self, scratch: Path, release: str, *, kind: str = "deb", security: bool = False,
                 architecture: str | None = None):
        self._state = scratch / "apt"
        self._architecture = architecture
        for folder in ("lists/partial", "parts", "downloads"):
            (self._state / folder).mkdir(parents=True)
        sources = [(main_mirror(), release)]
        if security and (mirror := configured_mirror("Debian-Security")):
            sources.append((mirror, f"{release}-security"))
        (self._state / "sources.list").write_text("".join(
            f"{kind} [signed-by={KEYRING}] {uri} {suite} main\n" for uri, suite in sources))
        self._apt("apt-get", "update", "--error-on=any")

    def _apt(self, program: str, *arguments: str) -> str:
        settings = {
            "Dir::Etc::SourceList": self._state / "sources.list",
            "Dir::Etc::SourceParts": self._state / "parts",
            "Dir::State::Lists": self._state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": self._state,
            "Acquire::Retries": "3",
        }
        if self._architecture:
            settings |= dict.fromkeys(("APT::Architecture", "APT::Architectures"),
                                      self._architecture)
        options = [f"-o{key}={value}" for key, value in settings.items()]
        return output_of(program, *options, *arguments, cwd=self._state / "downloads")

    def dependency_of(self, package: str) -> str:
        """The real package behind a metapackage."""
        listing = self._apt("apt-cache", "depends", "--important", package)
        return listing.split("Depends:")[1].split()[0]

    def with_dependencies(self, packages: list[str]) -> list[str]:
        plan = self._apt("apt-get", "install", "--simulate", "--no-install-recommends", *packages)
        return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)

    def with_libraries(self, packages: list[str]) -> list[str]:
        """Those, and the libraries that they need, but for the C library."""
        return [*packages, *(name for name in self.with_dependencies(packages)
                             if name.startswith(("lib", "zlib")) and name != "libc6")]

    def unpack(self, packages: list[str], into: Path) -> None:
        self._apt("apt-get", "download", *packages)
        for deb in (self._state / "downloads").glob("*.deb"):
            output_of("dpkg-deb", "-x", deb, into)
            deb.unlink()

    def unpack_source(self, package: str, into: Path) -> None:
        self._apt("apt-get", "source", "--download-only", package)
        description = next((self._state / "downloads").glob("*.dsc"))
        output_of("dpkg-source", "--no-copy", "-x", description, into)

    def remove(self) -> None:
        shutil.rmtree(self._state)
