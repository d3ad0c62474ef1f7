"""Finds the `freshet` command, for the calls that need the engine or a store."""

from __future__ import annotations

import os
import shutil
from pathlib import Path


def find_command() -> str | None:
    # The wheel puts the command in the environment that holds this package, which need not be active.
    for folder in Path(__file__).parents:
        if os.path.exists(folder / "lib" / "freshet" / "node") and os.path.exists(folder / "bin" / "freshet"):
            return str(folder / "bin" / "freshet")
    here = Path.cwd()
    installed = [str(folder / "node_modules" / ".bin") for folder in (here, *here.parents)]
    return shutil.which("freshet", path=os.pathsep.join([*installed, os.environ.get("PATH", "")]))
