"""Labelled or clean rows from files, and their parts for training, validation and test."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import InputError, listed
from mcbench.files.names import folded, match_names
from mcbench.files.tables.readings import Readings, read_table
from mcbench.monitoring.one_class import columns
from mcbench.monitoring.one_class.columns import Values
from mcbench.monitoring.one_class.settings import Settings, Source
from mcbench.monitoring.one_class.sources import file_names, name_of, refuse_repeats, sources_of
from mcbench.settings import distinct

# The scenario numbers in the multiclass form of the MSU/ORNL data.
SCENARIOS = {"no-events": "41", "data-injection": "7-12", "natural-events": "1-6,13-14"}
MIN_ROWS = 2  # in each part


@dataclass(frozen=True, eq=False)
class LabelledRows:
    names: list[str]
    groups: dict[str, list[str]]
    values: Values  # the rows of the clean file, then the others
    clean: np.ndarray  # these three hold row numbers
    normal: np.ndarray
    attack: np.ndarray
    remarks: list[str]
    summaries: list[str]  # of how each file was read


@dataclass(frozen=True, eq=False)
class CleanRows:
    names: list[str]
    groups: dict[str, list[str]]
    values: Values
    rows: np.ndarray  # their numbers in the file, oldest first
    remarks: list[str]
    summaries: list[str]  # of how each file was read


class Split(NamedTuple):
    """Training rows and the two held-out parts, which take turns as validation and test."""

    train: np.ndarray
    held_out: tuple[np.ndarray, np.ndarray]
    orders: dict[str, int]  # each order's name, and which part is its validation


def read(source: Source, settings: Settings, signals: Collection[str]) -> Readings:
    """`signals` are read as such, whatever they look like in this file."""
    label = [] if settings.label is None else [str(settings.label)]
    return read_table(
        source,
        time=settings.time,
        missing=settings.marks,
        text=[*label, *settings.excluded],
        signals=signals,
        day_first=settings.day_first,
    )


def _summary(source: Source, table: Readings) -> str:
    return f"{file_names(source)[0]}: {table.summary}"


def read_clean(settings: Settings) -> CleanRows:
    """The rows of `train`; where labels are named, only the normal ones."""
    (source,) = sources_of(settings.train)
    if settings.label is None:
        table = read(source, settings, settings.named_columns)
        keep = np.ones(len(table.values), bool)
    else:
        table, labels = _with_labels(source, settings, settings.named_columns)
        counts = Counter(labels[labels != ""].tolist())
        keep = np.isin(labels, list(_select("normal", settings.normal, counts)))
    return CleanRows(
        columns.names_of(table),
        _watched(table, settings)[1],
        table.values[keep],
        np.flatnonzero(keep),
        _not_normal(keep),
        [_summary(source, table)],
    )


def _watched(table: Readings, settings: Settings) -> tuple[list[str], dict[str, list[str]]]:
    """The columns that are not excluded, and their groups."""
    exclude = settings.excluded
    present = [*columns.names_of(table), *table.text, *table.time_columns]
    left_out = set(columns.matching(exclude, present))
    names = [name for name in columns.names_of(table) if name not in left_out]
    if not names:
        raise InputError(f"Excluding {listed(exclude)} leaves no column of numbers; exclude fewer.")
    kept = np.isin(columns.names_of(table), names)
    return names, columns.find_groups(names, table.values[:, kept], settings.groups)


def _not_normal(keep: np.ndarray) -> list[str]:
    if keep.all():
        return []
    return [f"Left out of training, as not labelled normal: {(~keep).sum():,} rows."]


def read_labelled(settings: Settings) -> LabelledRows:
    """The files' rows one after another. Without `attack`, every other label is an attack."""
    sources, train = sources_of(settings.files), settings.train
    label, normal, attack = settings.label, settings.normal, settings.attack
    refuse_repeats(sources + sources_of(train))
    reads = [_with_labels(sources[0], settings, settings.named_columns)]
    names, groups = _watched(reads[0][0], settings)
    reads += [_with_labels(source, settings, names) for source in sources[1:]]
    summaries = [_summary(one, table) for (table, _), one in zip(reads, sources, strict=True)]
    used = np.flatnonzero(np.isin(names, np.concatenate(list(groups.values()))))

    def aligned(table: Readings, source: Source) -> np.ndarray:
        return columns.aligned(table.values, columns.names_of(table), names, used, name_of(source))

    values = [aligned(table, source) for (table, _), source in zip(reads, sources, strict=True)]
    labels = np.concatenate([marks for _, marks in reads])
    labels[np.concatenate([np.isnan(part).all(axis=1) for part in values])] = ""
    counts = Counter(labels[labels != ""].tolist())
    if not counts:
        raise InputError(f"The column {label!r} is empty. Give the column that holds the labels.")
    normals = _select("normal", normal, counts)
    attacks = set(counts) - normals if attack is None else _select("attack", attack, counts)
    if attack is None:
        _refuse_misspelt(normals, attacks, counts)
    if both := normals & attacks:
        raise InputError(f"The label {listed(sorted(both))} is both normal and attack; choose one.")

    def described(chosen: set[str]) -> str:
        return listed(f"{name} ({counts[name]:,} rows)" for name in counts if name in chosen)

    if not attacks:
        raise InputError(
            f"Every row is normal: {described(normals)}. Choosing γ needs attacks too."
        )
    remarks = [f"Normal: {described(normals)}. Attack: {described(attacks)}."]
    if others := set(counts) - normals - attacks:
        remarks.append(f"Neither, so left out: {described(others)}.")
    if blank := (labels == "").sum():
        remarks.append(f"Left out for want of a label or of any reading: {blank:,} rows.")
    clean = np.empty((0, len(names)))
    if train is not None:
        table, marks = _with_labels(train, settings, names, required=False)
        summaries.append(_summary(train, table))
        keep = np.isin(marks, list(normals))
        keep = keep if keep.any() else ~np.isin(marks, list(set(counts) - normals))
        clean = aligned(table, train)[keep]
        if len(clean) < MIN_ROWS:
            raise InputError(
                f"{name_of(train)} has {len(clean)} normal rows; give more to train on."
            )
        remarks += _not_normal(keep)
    rows = [len(clean) + np.flatnonzero(np.isin(labels, list(s))) for s in (normals, attacks)]
    every = np.concatenate([clean, *values])
    return LabelledRows(
        names, groups, every, np.arange(len(clean)), rows[0], rows[1], remarks, summaries
    )


def _with_labels(
    source: Source, settings: Settings, signals: Collection[str], required: bool = True
) -> tuple[Readings, np.ndarray]:
    """The table and its labels, "" where it has none."""
    label = str(settings.label)
    table = read(source, settings, signals)
    names = [*columns.names_of(table), *table.text]
    at = match_names([label], names)[0]
    if at < 0 and not required:
        return table, np.full(len(table.values), "", object)
    if at < 0:
        likely = [*get_close_matches(label, names), *reversed(names)]
        raise InputError(
            f"{name_of(source)} has no column {label!r}. Give the column of labels, one of: "
            f"{listed(dict.fromkeys(likely))}."
        )
    if names[at] not in table.text:
        raise InputError(
            f"{name_of(source)} has no header. Name its columns, the label among them."
        )
    codes, written = pd.factorize(table.text[names[at]])
    return table, np.array([_plain(text) for text in written], object)[codes]


def _plain(label: object) -> str:
    """`Natural.` is `natural`, and `1.00` is `1`."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", folded(str(label)).removesuffix("."))


def _refuse_misspelt(normals: set[str], attacks: set[str], counts: Counter[str]) -> None:
    """A stray spelling of a normal label would count as an attack unnoticed."""
    words = [name for name in normals if not re.search(r"\d", name)]
    for name in sorted(attacks) if len(attacks) > 1 else ():
        for normal in [w for w in words if w in name] + get_close_matches(name, words, cutoff=0.8):
            if 10 * counts[name] < counts[normal]:
                raise InputError(
                    f"The rare label {name!r} looks like {normal!r}. Correct it, add it to the "
                    "normal labels, or name the attack labels (--attack)."
                )


def _select(what: str, wanted: Any, present: Counter[str]) -> set[str]:
    """The labels that are named, one by one, as a range such as 7-12, or as a kind of scenario."""
    chosen: set[str] = set()
    for value in distinct(what, wanted):
        name = _plain(value)
        for part in [name] if name in present else SCENARIOS.get(name, name).split(","):
            found = {_plain(part)} & set(present)
            if not found and (ends := re.fullmatch(r"(\d{1,18})[-–](\d{1,18})", part.strip())):
                span = range(int(ends[1]), int(ends[2]) + 1)
                found = {x for x in present if re.fullmatch(r"\d{1,18}", x) and int(x) in span}
            if not found:
                hint = " Scenarios need the multiclass MSU/ORNL files." if name in SCENARIOS else ""
                raise InputError(
                    f"No row has the {what} label {value!r}. Choose from: {listed(present)}.{hint}"
                )
            chosen |= found
    return chosen


def splits(data: LabelledRows, split: str, seed: int) -> list[Split]:
    """Normal rows go 50/25/25 to training, validation and test, and attacks 50/50 to the last two.

    With a clean file, that is the training part. The first order is the one of time.
    """
    normal, attack = data.normal, data.attack
    needed = MIN_ROWS * (2 if len(data.clean) else 4)
    if len(normal) < needed or len(attack) < 2:
        raise InputError(
            f"There are {len(normal)} normal rows and {len(attack)} attack rows; give at least "
            f"{needed} and 2, so that each part gets some."
        )
    if split == "random":
        random = np.random.default_rng(seed)
        normal, attack = random.permutation(normal), random.permutation(attack)
    size = 0 if len(data.clean) else len(normal) // 2
    early = (len(normal) - size) // 2
    found = []
    for place, start in enumerate([0, early, len(normal) - size] if size else [0]):
        block = np.s_[start : start + size]
        parts = np.split(np.delete(normal, block), [early]), np.array_split(attack, 2)
        first, second = map(np.concatenate, zip(*parts, strict=True))
        orders = {}
        for validation, names in enumerate([["validation", "test"], ["test", "validation"]]):
            orders[", ".join([*names[:place], "train", *names[place:]])] = validation
        found.append(Split(np.sort(normal[block]) if size else data.clean, (first, second), orders))
    if split == "blocks":
        return found
    return [
        found[0]._replace(orders={"random" if split == "random" else "train, validation, test": 0})
    ]
