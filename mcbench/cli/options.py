"""What the commands with `--options` share."""

import argparse
from itertools import count
from pathlib import Path
from typing import NoReturn

from mcbench.errors import InputError


class Parser(argparse.ArgumentParser):
    """Leaves out the options that were not given, so that the study's defaults apply."""

    def __init__(self, command: str) -> None:
        super().__init__(command, argument_default=argparse.SUPPRESS, add_help=False)
        order = self.add_mutually_exclusive_group()
        order.add_argument("--day-first", action="store_true")
        order.add_argument("--month-first", action="store_false", dest="day_first")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `mcbench {self.prog} --help`.")

    def new_folder(self, file: str) -> Path:
        """A folder for the results on this file that no earlier run has used."""
        names = (Path(file).stem + f"-{n}" * (n > 1) for n in count(1))
        folders = (Path("outputs", self.prog, name) for name in names)
        return next(folder for folder in folders if not folder.exists())
