"""Splits labelled rows into parts for training, validation and test."""

from typing import NamedTuple

import numpy as np

from mcbench.errors import InputError
from mcbench.monitoring.one_class.labelled import MIN_ROWS, LabelledRows


class Split(NamedTuple):
    """A split has training rows, and two held-out parts that take turns as validation and test."""

    train: np.ndarray  # these hold row numbers
    held_out: tuple[np.ndarray, np.ndarray]
    orders: dict[str, int]  # each order's name, and which held-out part is its validation


def splits(data: LabelledRows, split: str, seed: int) -> list[Split]:
    """Return the splits to test, for `split` "blocks", "forward" or "random".

    Normal rows go 50/25/25 to training, validation and test, and attacks 50/50 to the last two. A
    clean file takes the place of the training part. The first order is the one of time.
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
    if len(data.clean):
        every_split = [Split(data.clean, _halves(normal, attack), _orders(train_place=0))]
    else:
        every_split = [_with_training_block(normal, attack, place) for place in range(3)]
    if split == "blocks":
        return every_split
    name = "random" if split == "random" else "train, validation, test"
    return [every_split[0]._replace(orders={name: 0})]


def _with_training_block(normal: np.ndarray, attack: np.ndarray, place: int) -> Split:
    """Train on half of the normal rows: the first (`place` 0), the middle (1) or the last (2)."""
    size = len(normal) // 2
    rest = len(normal) - size
    start = [0, rest // 2, rest][place]
    block = np.s_[start : start + size]
    return Split(np.sort(normal[block]), _halves(np.delete(normal, block), attack), _orders(place))


def _halves(normal: np.ndarray, attack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two parts: the earlier half of the normal and of the attack rows, and the rest."""
    early_normal, late_normal = np.split(normal, [len(normal) // 2])
    early_attack, late_attack = np.array_split(attack, 2)
    return np.concatenate([early_normal, early_attack]), np.concatenate([late_normal, late_attack])


def _orders(train_place: int) -> dict[str, int]:
    """Return the two orders, such as "train, validation, test", with training in this place.

    Each name maps to the index of the held-out part that validates.
    """
    orders = {}
    for validation, names in enumerate([["validation", "test"], ["test", "validation"]]):
        names.insert(train_place, "train")
        orders[", ".join(names)] = validation
    return orders
