"""A tournament tree gives a draw's nodes from the heaviest down, without sorting them.

It is a [places, lanes] array with one draw in each lane. The leaves are the weights, and a parent
holds its heaviest child, so the root at place 0 holds the heaviest of all.
"""

import numpy as np

from mcbench.solvers.compiling import LANES, inner, lane_rows

BRANCHES = 8


def empty_tree(rows: int, dtype: type) -> np.ndarray:
    """Allocate a tournament tree, which finds the heaviest of `rows` weights in each lane."""
    parents = max(-(-(rows - 1) // (BRANCHES - 1)), 1)
    tree = lane_rows(parents * BRANCHES + 1, dtype)
    tree[parents + rows :] = -np.inf
    return tree


@inner
def first_leaf(tree: np.ndarray) -> int:
    """Return the index in the tree of the first leaf, which holds the first node's weight.

    The others follow it in their order.
    """
    return len(tree) // BRANCHES


@inner
def fill_tree(tree: np.ndarray, weights: np.ndarray, first: int) -> None:
    """Put the draws from `first` on into the tree's lanes, from [rows, draws] weights."""
    parents = first_leaf(tree)
    lanes, start = np.uint64(min(LANES, weights.shape[1] - first)), np.uint64(first)
    for node in range(len(weights)):
        leaf, row = tree[parents + node], weights[node]
        for lane in range(lanes):
            leaf[lane] = row[start + lane]
    for parent in range(parents - 1, -1, -1):
        for lane in range(lanes):
            tree[np.uint64(parent), lane] = _heaviest_child(tree, np.uint64(parent), lane)


@inner
def heaviest_leaf(tree: np.ndarray, lane: np.uint64) -> int:
    """Return the place of the heaviest weight that is left in a lane."""
    place = 0
    while place < first_leaf(tree):
        first_child = place * BRANCHES + 1
        for child in range(first_child, first_child + BRANCHES):
            place = child if tree[np.uint64(child), lane] == tree[0, lane] else place
    return place


@inner
def places_above(tree: np.ndarray, lane: np.uint64, bar: float, places: np.ndarray) -> int:
    """Write into `places` the tree's root and entries heavier than `bar`; return their count.

    They come in ascending order, so the leaves are last.
    """
    places[0], done, count = 0, 0, 1
    while done < count and places[done] < first_leaf(tree):
        first_child = np.uint64(places[done]) * np.uint64(BRANCHES)
        for child in range(1, BRANCHES + 1):
            place = first_child + np.uint64(child)
            places[np.uint64(count)] = place
            count += tree[place, lane] > bar
        done += 1
    return count


@inner
def remove_leaf(tree: np.ndarray, place: int, lane: np.uint64) -> None:
    """Take a weight out of a lane, by making it −inf and replaying its matches."""
    tree[place, lane] = -np.inf
    while place:
        place = (place - 1) // BRANCHES
        tree[np.uint64(place), lane] = _heaviest_child(tree, np.uint64(place), lane)


@inner
def _heaviest_child(tree: np.ndarray, parent: np.uint64, lane: np.uint64) -> np.floating:
    """Return the largest weight among a parent's children in one lane."""
    heaviest = np.float32(-np.inf)
    for child in range(1, BRANCHES + 1):
        weight = tree[parent * np.uint64(BRANCHES) + np.uint64(child), lane]
        heaviest = weight if weight > heaviest else heaviest
    return heaviest
