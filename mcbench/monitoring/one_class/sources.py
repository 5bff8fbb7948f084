"""The files or data frames that a study is given."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mcbench.errors import InputError
from mcbench.monitoring.one_class.settings import Source


def sources_of(files: "Source | Sequence[Source] | None") -> list[Source]:
    if files is None:
        return []
    if isinstance(files, str | os.PathLike | pd.DataFrame):
        return [files]
    if not len(files) or not all(isinstance(f, str | os.PathLike | pd.DataFrame) for f in files):
        raise InputError("Give the rows as a path, a data frame, or a list of those.")
    return list(files)


def name_of(source: Source) -> str:
    return "The table" if isinstance(source, pd.DataFrame) else os.fspath(source)


def file_names(files: "Source | Sequence[Source] | None") -> list[str]:
    return [Path(name_of(source)).name for source in sources_of(files)]


def refuse_repeats(sources: Sequence[Source]) -> None:
    """`data*.csv --train data1.csv` is easy to type, and flatters the detector."""
    paths = [Path(s).expanduser().resolve() for s in sources if isinstance(s, str | os.PathLike)]
    for path, count in Counter(paths).items():
        if count > 1:
            raise InputError(
                f"{path.name} is given {count} times, so its rows would both train and test the "
                "detector. Give each file once, as labelled rows or as the clean file."
            )
