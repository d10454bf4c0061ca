"""Hatchling's hook, which puts the machine code of common jobs into a wheel or an editable install."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "hornbeam/_precompiled"
_NOT_NEEDED = ("polars", "scipy", "tqdm")  # no precompiled job imports them, and installing them would slow the build


class PrecompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [needed for needed in self.metadata.core.dependencies if not needed.startswith(_NOT_NEEDED)]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "src")
        self._scratch = TemporaryDirectory()
        if version == "editable":
            folder = source / _FOLDER
        else:
            folder = Path(self._scratch.name)
            build_data["force_include"][str(folder)] = _FOLDER
        # A wheel must not depend on the builder's own settings, such as bounds checks or a named processor.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["HORNBEAM_PRECOMPILED"] = "1" if version == "editable" else "0"  # only this reuses earlier code
        # Python searches the working folder for Hornbeam. PYTHONPATH would not do for that: pip's isolation removes
        # from the path whatever an earlier editable install added.
        environment.pop("PYTHONSAFEPATH", None)
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [self.root, os.environ.get("PYTHONPATH")]))
        subprocess.run([sys.executable, "-m", "scripts.precompile", folder], cwd=source, env=environment, check=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
