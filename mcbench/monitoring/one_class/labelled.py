"""Reads the rows of a study, which are labelled or clean, from its files."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names
from mcbench.files.tables.readings import Readings, read_table
from mcbench.monitoring.one_class import columns
from mcbench.monitoring.one_class.columns import Values
from mcbench.monitoring.one_class.labels import (
    count_labels,
    normals_and_attacks,
    plain_label,
    select,
    with_counts,
)
from mcbench.monitoring.one_class.settings import NoveltySettings, Source
from mcbench.monitoring.one_class.sources import file_names, name_of, refuse_repeats, sources_of

MIN_ROWS = 2  # in each part of a split


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """This holds all rows of a study with labels, and says which are clean, normal or attacked."""

    names: list[str]  # of the columns
    groups: dict[str, list[str]]
    values: Values  # the rows of the clean file, then the others
    clean: np.ndarray  # these three hold row numbers
    normal: np.ndarray
    attack: np.ndarray
    remarks: list[str]
    summaries: list[str]  # of how each file was read


@dataclass(frozen=True, eq=False)
class CleanRows:
    """This holds the training rows of a study without labels."""

    names: list[str]  # of the columns
    groups: dict[str, list[str]]
    values: Values
    rows: np.ndarray  # their numbers in the file, oldest first
    remarks: list[str]
    summaries: list[str]  # of how each file was read


class _LabelledFile(NamedTuple):
    """This is a file or data frame that has been read, with each row's label or ""."""

    source: Source
    table: Readings
    labels: np.ndarray

    @property
    def summary(self) -> str:
        """Return a line that says how the file was read."""
        return f"{file_names(self.source)[0]}: {self.table.summary}"

    def values_under(self, names: list[str], groups: dict[str, list[str]]) -> Values:
        """Return the readings in the order of `names`, with NaN in the columns of no group."""
        used = np.flatnonzero(np.isin(names, np.concatenate(list(groups.values()))))
        own_names = columns.names_of(self.table)
        return columns.aligned(self.table.values, own_names, names, used, name_of(self.source))


def read(source: Source, settings: NoveltySettings, signals: Collection[str]) -> Readings:
    """Read a table as the settings say. `signals` are readings, whatever they look like in it."""
    label = [] if settings.label is None else [str(settings.label)]
    return read_table(
        source,
        time=settings.time,
        missing=settings.marks,
        text=[*label, *settings.excluded],
        signals=signals,
        day_first=settings.day_first,
    )


def read_clean(settings: NoveltySettings) -> CleanRows:
    """Read the clean training rows from the file that the setting `train` gives.

    If the settings name a label, keep only the normal rows.
    """
    (source,) = sources_of(settings.train)
    file = _read_with_labels(source, settings, settings.named_columns)
    keep = np.ones(len(file.labels), bool)
    if settings.label is not None:
        normals = select("normal", settings.normal, count_labels(file.labels))
        keep = np.isin(file.labels, list(normals))
    _, groups = _names_and_groups(file.table, settings)
    return CleanRows(
        columns.names_of(file.table),
        groups,
        file.table.values[keep],
        np.flatnonzero(keep),
        _remark_on_dropped(keep),
        [file.summary],
    )


def read_labelled(settings: NoveltySettings) -> LabelledRows:
    """Read the labelled files, one after another, and the clean file if there is one."""
    sources = sources_of(settings.files)
    refuse_repeats(sources + sources_of(settings.train))
    files = [_read_with_labels(sources[0], settings, settings.named_columns)]
    names, groups = _names_and_groups(files[0].table, settings)
    files += [_read_with_labels(source, settings, names) for source in sources[1:]]
    values = [file.values_under(names, groups) for file in files]
    labels = np.concatenate([file.labels for file in files])
    labels[~np.concatenate([columns.has_readings(part) for part in values])] = ""
    if not (counts := count_labels(labels)):
        raise InputError(
            f"The column {settings.label!r} is empty. Give the column that holds the labels."
        )
    normals, attacks = normals_and_attacks(counts, settings.normal, settings.attack)

    remarks = [f"Normal: {with_counts(normals, counts)}. Attack: {with_counts(attacks, counts)}."]
    if others := set(counts) - normals - attacks:
        remarks.append(f"Neither, so left out: {with_counts(others, counts)}.")
    if blank := (labels == "").sum():
        remarks.append(f"Left out for want of a label or of any reading: {blank:,} rows.")

    clean = np.empty((0, len(names)))
    if settings.train is not None:
        train = _read_with_labels(settings.train, settings, names, required=False)
        files.append(train)
        train_values = train.values_under(names, groups)
        keep = _rows_to_train_on(train, normals, set(counts) - normals)
        clean = train_values[keep]
        remarks += _remark_on_dropped(keep)
    return LabelledRows(
        names,
        groups,
        np.concatenate([clean, *values]),
        clean=np.arange(len(clean)),
        normal=len(clean) + np.flatnonzero(np.isin(labels, list(normals))),
        attack=len(clean) + np.flatnonzero(np.isin(labels, list(attacks))),
        remarks=remarks,
        summaries=[file.summary for file in files],
    )


def _read_with_labels(
    source: Source, settings: NoveltySettings, signals: Collection[str], required: bool = True
) -> _LabelledFile:
    """Read a table and its labels. Unless they are `required`, it may lack their column."""
    table = read(source, settings, signals)
    unlabelled = _LabelledFile(source, table, np.full(len(table.values), "", object))
    if settings.label is None:
        return unlabelled
    label, names = str(settings.label), [*columns.names_of(table), *table.text]
    place = match_names([label], names)[0]
    if place < 0 and not required:
        return unlabelled
    if place < 0:
        likely = [*get_close_matches(label, names), *reversed(names)]
        raise InputError(
            f"{name_of(source)} has no column {label!r}. Give the column of labels, one of: "
            f"{listed(dict.fromkeys(likely))}."
        )
    if names[place] not in table.text:
        raise InputError(
            f"{name_of(source)} has no header. Name its columns, the label among them."
        )
    codes, written = pd.factorize(table.text[names[place]])
    labels = np.array([plain_label(text) for text in written], object)[codes]
    return _LabelledFile(source, table, labels)


def _names_and_groups(
    table: Readings, settings: NoveltySettings
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the names of the table's columns that are not excluded, and their groups."""
    exclude = settings.excluded
    present = [*columns.names_of(table), *table.text, *table.time_columns]
    left_out = set(columns.matching(exclude, present))
    names = [name for name in columns.names_of(table) if name not in left_out]
    if not names:
        raise InputError(f"Excluding {listed(exclude)} leaves no column of numbers; exclude fewer.")
    kept = np.isin(columns.names_of(table), names)
    return names, columns.find_groups(names, table.values[:, kept], settings.groups)


def _rows_to_train_on(train: _LabelledFile, normals: set[str], others: set[str]) -> np.ndarray:
    """Flag the rows of the training file that have one of the `normals` labels.

    If none has, flag all but those with a label among `others`.
    """
    keep = np.isin(train.labels, list(normals))
    if not keep.any():
        keep = ~np.isin(train.labels, list(others))
    if keep.sum() < MIN_ROWS:
        raise InputError(
            f"{name_of(train.source)} has {keep.sum()} normal rows; give more to train on."
        )
    return keep


def _remark_on_dropped(keep: np.ndarray) -> list[str]:
    """Return a line on the clean file's rows that are not kept, or no line if all are."""
    if keep.all():
        return []
    return [f"Left out of training, as not labelled normal: {(~keep).sum():,} rows."]
