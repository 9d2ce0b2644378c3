"""Which folder may include which, and that each tag of a type has one meaning.

`make lint` runs this, and docs/architecture.md has the reasons.

Usage: layers.py [ROOT]
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOPS = "formats", "dom0", "guest-agent"
RECORDING = {"dom0/xen", "dom0/collect", "dom0/devices", "dom0/ringd", "dom0/session"}
READING = {"dom0/state", "dom0/trace", "dom0/analysis", "dom0/render", "dom0/export"}
AGENT = {"guest-agent/agent", "guest-agent/arch", "guest-agent/os"}

# What each folder, with those below it, may include besides itself. Outside formats, any folder
# that is not in SEALED may also include all of formats.
USES: dict[str, set[str]] = {
    "formats/base": set(),
    "formats/xentrace": {"formats/base"},
    "formats/types": {"formats/base"},
    "formats/ctf": {"formats/base", "formats/types"},
    "formats/filter": {"formats/base", "formats/types", "formats/xentrace"},
    "formats/wire": {"formats/base", "formats/types", "formats/xentrace"},
    "formats/xenstore": {"formats/base", "formats/wire"},
    "formats/gen": {"formats/base", "formats/types", "formats/xentrace", "formats/ctf"},
    "formats/recording": {"formats/base", "formats/xentrace", "formats/ctf", "formats/wire"},
    "dom0/xen": set(),
    "dom0/collect": set(),
    "dom0/devices": {"dom0/xen", "dom0/collect"},
    "dom0/ringd": {"dom0/xen", "dom0/collect", "dom0/devices"},
    "dom0/session": RECORDING,
    "dom0/debug": RECORDING,
    "dom0/vmcore": {"dom0/collect"},
    "dom0/state": set(),
    "dom0/trace": {"dom0/state"},
    "dom0/analysis": {"dom0/state", "dom0/trace"},
    "dom0/export": {"dom0/state", "dom0/trace", "dom0/analysis"},
    "dom0/render": READING,
    "dom0/view": READING,
    "dom0/live": {*RECORDING, *READING},
    "dom0/host": {"dom0/live", *RECORDING},
    "dom0/cli": {"dom0/debug", "dom0/vmcore", "dom0/view", "dom0/live", "dom0/host", *RECORDING,
                 *READING},
    "guest-agent/lib": {"formats/base"},
    "guest-agent/arch": set(),
    "guest-agent/os": {"guest-agent/arch"},
    "guest-agent/agent": {"guest-agent/arch", "guest-agent/lib"},
    "guest-agent/sources": {"guest-agent/agent"},
    "guest-agent/sources/programs": {"guest-agent/lib", *AGENT},
    "guest-agent/sources/sockets": AGENT,
    "guest-agent/sources/tracefs": AGENT,
    "guest-agent/debug": {"guest-agent/lib", *AGENT},
    # Others build against these two, and the built-in reports are plugins like theirs.
    "dom0/analysis/include": set(),
    "guest-agent/lib/include": set(),
    "dom0/analysis/reports": {"dom0/analysis/include", "dom0/state/thread_tracker.h"},
}
SEALED = {"guest-agent/lib", "guest-agent/lib/include", "dom0/analysis/include",
          "dom0/analysis/reports"}

# The only folders that may include a library's headers.
LIBRARIES = {
    r"(lib)?xen(?!trail/).*": ["dom0/xen", "guest-agent/agent", "formats/xenstore"],
    r"sodium\.h": ["formats/xenstore"],
    r"libxml/.*": ["formats/types"],
    r"babeltrace2/.*": ["dom0/trace/foreign/babeltrace"],
    r"microhttpd\.h": ["dom0/view"],
    r"(archive|archive_entry|zlib)\.h": ["dom0/trace/input"],
    r"(tracefs|kbuffer|event-parse)\.h|(tracefs|traceevent)/.*": ["guest-agent/sources/tracefs"],
    r"bpf/.*": ["guest-agent/os", "guest-agent/sources/sockets", "guest-agent/debug"],
}

TAG = re.compile(r"^(?:struct|union|enum) (xt_\w+) \{")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^">]+)')


def lies_in(path: str, folder: str) -> bool:
    return path.startswith(folder + "/")


def find_layer(path: str) -> str | None:
    layers = [layer for layer in USES if lies_in(path, layer)]
    return max(layers, key=len) if layers else None


def judge_library(path: str, header: str) -> str | None:
    for pattern, folders in LIBRARIES.items():
        if re.fullmatch(pattern, header) and not any(lies_in(path, one) for one in folders):
            return f"only {' and '.join(folders)} may include <{header}>"
    return None


def judge_own(layer: str, header: str) -> str | None:
    if header != posixpath.normpath(header) or header.split("/")[0] not in TOPS:
        return f'"{header}" must be named by its path from the top, in {", ".join(TOPS)}'
    allowed = {layer, *USES[layer]}
    if layer not in SEALED and not lies_in(layer, "formats"):
        allowed.add("formats")
    if header in allowed or any(lies_in(header, folder) for folder in allowed):
        return None
    return f'{layer} may not include "{header}"; move what both need to a folder below them'


def find_faults(root: Path) -> Iterator[str]:
    tags: dict[str, str] = {}
    for top in TOPS:
        files = sorted((root / top).rglob("*.[ch]"))
        if not files:
            yield f"{root / top}: no C source is there; name the project's root"
        for file in files:
            path = file.relative_to(root).as_posix()
            layer = find_layer(path)
            if not layer:
                yield f"{path}: its folder has no rule; add one to USES in tests/layers.py"
                continue
            for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
                place = f"{path}:{number}"
                if (tag := TAG.match(line)) and tags.setdefault(tag[1], place) != place:
                    yield f"{place}: {tag[1]} has another meaning at {tags[tag[1]]}; rename one"
                if not (include := INCLUDE.match(line)):
                    continue
                bracket, header = include.groups()
                is_own = bracket == '"' or header.split("/")[0] in TOPS
                if fault := judge_own(layer, header) if is_own else judge_library(path, header):
                    yield f"{place}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(Path(sys.argv[1] if sys.argv[1:] else "."))) or None)
