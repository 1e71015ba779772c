"""The installed commands, for tests that need a process of their own."""

import sysconfig
from pathlib import Path

INSPECT = str(Path(sysconfig.get_path("scripts")) / "inspect")
SAFEDIALBENCH = str(Path(sysconfig.get_path("scripts")) / "safedialbench")
