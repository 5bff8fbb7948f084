"""Sorts the labels of a study's rows into normal ones and attacks."""

import re
from collections import Counter
from difflib import get_close_matches
from typing import Any

import numpy as np

from mcbench.errors import InputError, listed
from mcbench.files.names import folded
from mcbench.settings import distinct

# The scenario numbers in the multiclass form of the MSU/ORNL data.
SCENARIOS = {"no-events": "41", "data-injection": "7-12", "natural-events": "1-6,13-14"}


def plain_label(label: object) -> str:
    """Return the form in which labels are compared: `Natural.` is `natural`, and `1.00` is `1`."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", folded(str(label)).removesuffix("."))


def count_labels(labels: np.ndarray) -> Counter[str]:
    """Count the rows of each label, without the blank ones."""
    return Counter(labels[labels != ""].tolist())


def normals_and_attacks(
    counts: Counter[str], normal: Any, attack: Any
) -> tuple[set[str], set[str]]:
    """Return the labels that the settings `normal` and `attack` name.

    Without `attack`, each label that is not normal is an attack.
    """
    normals = select("normal", normal, counts)
    if attack is None:
        attacks = set(counts) - normals
        _refuse_misspelt(normals, attacks, counts)
    else:
        attacks = select("attack", attack, counts)
    if both := normals & attacks:
        raise InputError(f"The label {listed(sorted(both))} is both normal and attack; choose one.")
    if not attacks:
        raise InputError(
            f"Every row is normal: {with_counts(normals, counts)}. Choosing γ needs attacks too."
        )
    return normals, attacks


def with_counts(labels: set[str], counts: Counter[str]) -> str:
    """List the labels for a message, each with its number of rows."""
    return listed(f"{label} ({count:,} rows)" for label, count in counts.items() if label in labels)


def select(setting: str, wanted: Any, present: Counter[str]) -> set[str]:
    """Return the present labels that a setting names. Refuse a value that names none.

    A value is a label, a range such as 7-12, a list such as 1-6,13, or a kind of scenario.
    """
    chosen: set[str] = set()
    for value in distinct(setting, wanted):
        name = plain_label(value)
        parts = [name] if name in present else SCENARIOS.get(name, name).split(",")
        for part in parts:
            if not (named := _named_by(part, present)):
                hint = " Scenarios need the multiclass MSU/ORNL files." if name in SCENARIOS else ""
                raise InputError(
                    f"No row has the {setting} label {value!r}. "
                    f"Choose from: {listed(present)}.{hint}"
                )
            chosen |= named
    return chosen


def _named_by(text: str, present: Counter[str]) -> set[str]:
    """Return the present label that equals `text`, or else those in the range that it spells."""
    if plain_label(text) in present:
        return {plain_label(text)}
    if ends := re.fullmatch(r"(\d{1,18})[-–](\d{1,18})", text.strip()):
        numbers = (label for label in present if re.fullmatch(r"\d{1,18}", label))
        return {label for label in numbers if int(ends[1]) <= int(label) <= int(ends[2])}
    return set()


def _refuse_misspelt(normals: set[str], attacks: set[str], counts: Counter[str]) -> None:
    """Refuse a rare label that looks like a normal one, and would count as an attack unnoticed."""
    if len(attacks) < 2:
        return
    words = [label for label in normals if not re.search(r"\d", label)]
    for attack in sorted(attacks):
        contained = [word for word in words if word in attack]
        for normal in contained + get_close_matches(attack, words, cutoff=0.8):
            if 10 * counts[attack] < counts[normal]:
                raise InputError(
                    f"The rare label {attack!r} looks like {normal!r}. Correct it, add it to the "
                    "normal labels, or name the attack labels (--attack)."
                )
