"""Lists and names the files or data frames that a study is given."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mcbench.errors import InputError
from mcbench.files.writing import expanded
from mcbench.monitoring.one_class.settings import Source


def sources_of(files: "Source | Sequence[Source] | None") -> list[Source]:
    """Return one path or data frame, several, or None as a list. Refuse anything else."""
    if files is None:
        return []
    kinds = (str, os.PathLike, pd.DataFrame)
    if isinstance(files, kinds):
        return [files]
    if not len(files) or not all(isinstance(file, kinds) for file in files):
        raise InputError("Give the rows as a path, a data frame, or a list of those.")
    return list(files)


def name_of(source: Source) -> str:
    """Return what a message calls the source: its path, or "The table" for a data frame."""
    return "The table" if isinstance(source, pd.DataFrame) else os.fspath(source)


def file_names(files: "Source | Sequence[Source] | None") -> list[str]:
    """Return the name of each source, without its folder."""
    return [Path(name_of(source)).name for source in sources_of(files)]


def refuse_repeats(sources: Sequence[Source]) -> None:
    """Refuse a file that is given twice.

    `data*.csv --train data1.csv` is easy to type, and flatters the detector.
    """
    files = [source for source in sources if isinstance(source, str | os.PathLike)]
    paths = [expanded(file).resolve() for file in files]
    for path, count in Counter(paths).items():
        if count > 1:
            raise InputError(
                f"{path.name} is given {count} times, so its rows would both train and test the "
                "detector. Give each file once, as labelled rows or as the clean file."
            )
