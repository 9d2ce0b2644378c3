"""Where the lab finds the project, and where it keeps what it downloads."""

import os
from pathlib import Path

LAB = Path(__file__).resolve().parent.parent
PROJECT = LAB.parent.parent
BUILD = Path(os.environ.get("XENTRAIL_BUILD") or PROJECT / "build")
LOGS = BUILD / "lab" / "logs"

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("XENTRAIL_LAB_CACHE") or _USER_CACHE / "xentrail" / "lab")
