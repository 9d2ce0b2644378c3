"""The initial file systems of dom0 and the guests, made afresh from the current build."""

import functools
import re
import stat
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from . import parts
from .debian import output_of
from .errors import LabError
from .paths import BUILD, LAB

GUEST_MODULES = ["xen-evtchn", "xen-gntdev", "xen-gntalloc", "xen-privcmd"]
DOM0_MODULES = GUEST_MODULES + ["xenfs", "virtio_pci", "virtio_console", "9pnet_virtio", "9p"]
# Loaded only by the scenarios that need a real file system.
DISK_MODULES = ["loop", "crc32c_generic", "ext4"]
XEN_TOOLS = ["xl", "xenstored", "xenconsoled", "xen-init-dom0"]
SAVE_HELPER = "usr/lib/xen-4.17/bin/libxl-save-helper"
XENSTORE_TOOLS = ["read", "write", "ls", "rm"]
LIBRARY_FOLDERS = ["lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu"]
ACCOUNTS = "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n"


def needed_libraries(root: Path, programs: list[Path], loader: str) -> list[Path]:
    """Those below `root`, which may be of another release or architecture."""
    # libxenstore cancels its thread, for which the C library loads the unwinder by name.
    names, found, unread = [loader, "libgcc_s.so.1"], dict[str, Path](), list(programs)
    while names or unread:
        if unread:
            names += re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "-d", unread.pop()))
        elif (name := names.pop()) not in found:
            found[name] = next(path for folder in ("lib", "usr/lib")
                               for path in root.glob(f"{folder}/*-linux-gnu/{name}"))
            unread.append(found[name])
    return list(found.values())


class Initramfs:
    """A cpio archive in the "newc" format."""

    def __init__(self) -> None:
        self._entries: dict[PurePosixPath, tuple[int, bytes]] = {}

    def add_folder(self, name: str) -> None:
        path = PurePosixPath(name)
        for folder in [*reversed(path.parents[:-1]), path]:
            self._entries.setdefault(folder, (stat.S_IFDIR | 0o755, b""))

    def add(self, name: str, content: bytes, kind: int = stat.S_IFREG) -> None:
        path = PurePosixPath(name)
        if path.parent.name:
            self.add_folder(str(path.parent))
        self._entries[path] = (kind | 0o755, content)

    def add_libraries(self, files: list[Path], root: Path = Path("/")) -> None:
        """Add those that the files need: `root`'s, or this machine's."""
        search = ":".join(str(root / folder) for folder in LIBRARY_FOLDERS)
        libraries = output_of("env", f"LD_LIBRARY_PATH={search}", "ldd", *files)
        if "not found" in libraries:
            raise LabError(f"a lab program lacks a library:\n{libraries}")
        for library in sorted(set(re.findall(r"(/\S+) \(0x", libraries))):
            file = Path(library)
            inside = file.relative_to(root if file.is_relative_to(root) else "/")
            self.add(f"/{inside}", file.read_bytes())

    def add_programs(self, programs: dict[str, Path], root: Path = Path("/")) -> None:
        """Add each under its name in /usr/bin, with its libraries."""
        self.add_libraries(list(programs.values()), root)
        for name, program in programs.items():
            self.add(f"/usr/bin/{name}", program.read_bytes())

    def add_modules(self, role: str, names: list[str], root: Path | None = None) -> None:
        root = root or parts.kernel()
        version = next((root / "lib/modules").iterdir()).name
        plan = output_of("/sbin/modprobe", "-d", root, "-S", version, "-C", "/dev/null",
                         "--show-depends", "-a", *names)
        files = {file.name.removesuffix(".xz"): file
                 for file in map(Path, re.findall(r"^insmod (.*\.ko\S*)", plan, re.MULTILINE))}
        for name, file in files.items():
            self.add(f"/modules/{name}", parts.read_module(file))
        self.add(f"/modules/{role}.list", "".join(f"{name}\n" for name in files).encode())

    def pack(self) -> bytes:
        archive = bytearray()
        entries = [(str(path).lstrip("/"), *entry) for path, entry in self._entries.items()]
        for inode, (name, mode, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
            fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
            header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
            for piece in (header.encode(), content):
                archive += piece
                archive += bytes(-len(archive) % 4)
        return bytes(archive)


Filler = Callable[[Initramfs], None]


@functools.cache
def packed(fill: Filler) -> bytes:
    archive = Initramfs()
    fill(archive)
    return archive.pack()


def load_modules(role: str) -> str:
    """A shell command that loads what add_modules() added."""
    return f"for module in $(cat /modules/{role}.list); do insmod /modules/$module; done"


def add_skeleton(image: Initramfs, tools: Path) -> None:
    """What every domain has, whatever its architecture."""
    for folder in ("/proc", "/sys", "/dev", "/run", "/tmp", "/share", "/var"):
        image.add_folder(folder)
    image.add("/init", (LAB / "root/init").read_bytes())
    image.add("/bin/busybox", (tools / "bin/busybox").read_bytes())
    image.add("/etc/passwd", ACCOUNTS.encode())
    image.add("/var/run", b"/run", stat.S_IFLNK)
    for verb in XENSTORE_TOOLS:
        image.add(f"/usr/bin/xenstore-{verb}", b"xenstore", stat.S_IFLNK)


def _common() -> Initramfs:
    image = Initramfs()
    add_skeleton(image, parts.tools())
    # libxenstore cancels its thread, for which the C library loads this one by name.
    unwinder = "/lib/x86_64-linux-gnu/libgcc_s.so.1"
    image.add(unwinder, Path(unwinder).read_bytes())

    programs = {tool.name: tool for tool in (BUILD / "lab").glob("lab-*")}
    programs |= {name: BUILD / name for name in ("xentrail", "xentrace")}
    programs |= {name: BUILD / name for name in ("xentrail-agent", "fake-agent")}
    programs["xenstore"] = parts.tools() / "usr/bin/xenstore"
    image.add_programs(programs)
    image.add("/usr/bin/static-xentrail-agent", (BUILD / "static/xentrail-agent").read_bytes())
    return image


@functools.cache
def dom0_image() -> Path:
    guest = _common()
    guest.add_modules("guest", GUEST_MODULES)
    guest.add_modules("frontend", ["xen-blkfront"])

    dom0 = _common()
    dom0.add_modules("dom0", DOM0_MODULES)
    dom0.add_modules("disk", DISK_MODULES)
    stock = parts.tools() / "usr/lib/xen-4.17/bin"
    dom0.add_programs({name: stock / name for name in (*XEN_TOOLS, "xen-hptool")})
    dom0.add_programs({name: BUILD / name for name in ("xentrace_format", "xentrail-gen")})
    dom0.add_programs({"stock-xentrace": stock / "xentrace"})
    dom0.add_libraries([parts.tools() / SAVE_HELPER])
    dom0.add(f"/{SAVE_HELPER}", (parts.tools() / SAVE_HELPER).read_bytes())
    dom0.add("/usr/bin/static-xentrace", (BUILD / "static/xentrace").read_bytes())
    dom0.add("/etc/xen/xl.conf", b"")
    dom0.add("/guest/vmlinux", (parts.kernel() / "vmlinux").read_bytes())
    dom0.add("/guest/initramfs", guest.pack())

    path = BUILD / "lab" / "dom0.cpio"
    path.write_bytes(dom0.pack())
    return path
