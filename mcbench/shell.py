"""Quote the commands that messages advise, for the shell of this platform."""

import os
import shlex
import subprocess


def command_line(*words: str) -> str:
    """Return the words as they must be typed. Windows' cmd.exe knows only double quotes."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
