"""Runs the command line as a user would."""

import shlex
import subprocess
import sys


def hornbeam(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print(f"\n$ hornbeam {shlex.join(words)}", flush=True)
    subprocess.run([sys.executable, "-m", "hornbeam", *words], check=True)
