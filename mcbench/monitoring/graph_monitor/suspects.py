"""Whom to blame for a window, and by how much they are off."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mcbench.monitoring.graph_monitor.behaviour import Residuals
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.predictor import LARGEST
from mcbench.monitoring.graph_monitor.scoring import Verdicts, is_alarm
from mcbench.monitoring.graph_monitor.series import evenly, window_sums, windows
from mcbench.monitoring.graph_monitor.settings import Settings

if TYPE_CHECKING:
    from mcbench.monitoring.graph_monitor.model import Model

OUTSTANDING = 0.995  # a sensor stands out if it beats the strongest in this share of clean windows
NEARLY = 0.85  # of a set's energy is as good as all of it


class Suspects(NamedTuple):
    """A row for each window and sensor that it names."""

    window: Int[np.ndarray, " rows"]
    sensor: Int[np.ndarray, " rows"]
    strength: Float[np.ndarray, " rows"]  # in deviations
    offset: Float[np.ndarray, " rows"]  # the mean over the window, in the sensor's units
    peak: Float[np.ndarray, " rows"]

    @classmethod
    def of(
        cls, window: np.ndarray, sensor: np.ndarray, strength: np.ndarray, offsets: np.ndarray
    ) -> Suspects:
        peak = offsets[np.arange(len(offsets)), np.abs(offsets).argmax(axis=1)]
        return cls(window, sensor, strength, offsets.mean(axis=1), peak)

    @classmethod
    def joined(cls, parts: list[Suspects], sensors: int) -> Suspects:
        """By window, the strongest first, and each sensor once."""
        rows = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((-rows.strength, rows.window))
        _, first = np.unique((rows.window * sensors + rows.sensor)[order], return_index=True)
        return rows.only(order[np.sort(first)])

    def only(self, rows: np.ndarray) -> Suspects:
        return Suspects(*(column[rows] for column in self))


def outstanding_strength(clean: Float[np.ndarray, "frames sensors"], settings: Settings) -> float:
    some = evenly(windows(clean, settings.window), max(2**22 // clean[: settings.window].size, 50))
    strongest = np.fmax.reduce(_strength(some, settings.model.signed), axis=1)
    return float(np.nanquantile(strongest, OUTSTANDING))


def find_suspects(model: Model, residuals: Residuals, verdicts: Verdicts) -> Suspects:
    """The named sensors, measured in the view that the window's kind comes from."""
    settings, behaviour = model.settings, model.behaviour
    length, members = settings.window, verdicts.members
    predicted = (verdicts.kind == Kind.OFFSET) | (verdicts.kind == Kind.NOISE)
    alarms = np.flatnonzero(is_alarm(verdicts.p_value, settings.pfa) & predicted)
    if (
        len(alarms) and settings.set_constraint.ignores_other_nodes
    ):  # other limits a new set could break
        members[alarms] = _reviewed(
            model, *_stretches(residuals.z, alarms, length), members[alarms]
        )
    window, place = np.nonzero((members >= 0) & ~np.isnan(verdicts.score)[:, None])
    sensor, kind = members[window, place], verdicts.kind[window]

    def own(frames: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.nan_to_num(frames[window[rows, None] + np.arange(length), sensor[rows, None]])

    z, deviation = own(residuals.z, slice(None)), np.nan_to_num(behaviour.predictor.deviation)
    signed = settings.model.signed & (kind != Kind.NOISE)
    strength = np.where(signed, _strength(z, True), _strength(z, False))
    offsets = own(residuals.error, slice(None)) * deviation[sensor, None]
    if behaviour.relations is not None and behaviour.spread is not None:
        for one, frames, unit in (
            (Kind.DRIFT, residuals.level, behaviour.spread),
            (Kind.RELATION, residuals.misfit, behaviour.misfit_unit),
        ):
            if (rows := kind == one).any():
                values = own(frames, rows)
                strength[rows] = np.abs(values.mean(axis=1))
                offsets[rows] = values * np.nan_to_num(unit[sensor[rows], None])
    return Suspects.of(window, sensor, strength, offsets)


def changed_constants(
    sensors: np.ndarray, changes: Float[np.ndarray, "frames constants"], length: int
) -> Suspects:
    """The sensors that never moved in the history, in the windows where they do."""
    frames = windows(changes, length)
    window, constant = np.nonzero(windows(changes != 0, length).any(axis=1))
    strength = np.full(len(window), LARGEST * length)
    return Suspects.of(window, sensors[constant], strength, frames[window, :, constant])


def _strength(z: np.ndarray, signed: bool) -> np.ndarray:
    """From [windows, frames, …] to the size of the attack model's weight, in σ."""
    if signed:
        return np.abs(z.sum(axis=1)) / z.shape[1] ** 0.5
    return np.sqrt(np.einsum("wf...,wf...->w...", z, z))


def _stretches(z: np.ndarray, starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Only the frames of these windows, each once and with 0 for a gap, and the starts in them."""
    new = np.diff(starts, prepend=-length).clip(max=length)
    placed = np.cumsum(new) - length
    return np.nan_to_num(z[np.arange(new.sum()) + np.repeat(starts - placed, new)]), placed


def _reviewed(model: Model, z: np.ndarray, starts: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Mend what the search cannot know.

    A sensor that misreads also spoils its neighbours' predictions: where that explains the whole
    set, it is named alone. And a set has one sign and like strengths, so an outstanding sensor
    that is no neighbour of a suspect takes a free place.
    """
    settings = model.settings

    def summed(x: np.ndarray) -> np.ndarray:
        return window_sums(x.astype(float), settings.window)[starts]

    def marks(sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sensor, whether it is in the set, and whether in it or next to it."""
        named = np.zeros((len(sets), z.shape[1] + 1), bool)
        np.put_along_axis(named, sets, True, axis=1)
        return named[:, :-1], named[:, :-1] | ((model.neighbours @ named[:, :-1].T).T > 0)

    energy, (named, near) = summed(np.square(z)), marks(members)
    explained, (rows, sensors) = np.zeros(energy.shape), np.nonzero(near & (energy > 0))
    explained[rows, sensors] = model.behaviour.predictor.explained_by_misreading(
        z, starts[rows], sensors, settings.window
    )
    explained *= explained - energy * ~named >= NEARLY * (energy * named).sum(axis=1)[:, None]
    alone = explained.any(axis=1)
    explained = np.where(named, np.maximum(explained, energy), NEARLY * explained)  # members first
    members[alone] = -1
    members[alone, 0] = explained[alone].argmax(axis=1)

    if settings.model.signed:
        energy = summed(z) ** 2 / settings.window
    rows, strength = np.arange(len(starts)), np.sqrt(energy)
    while len(rows):
        named, near = marks(members[rows])
        others = np.where(near, 0, strength[rows])
        room = (named.sum(axis=1) < model.sets.width) & (members[rows] < 0).any(axis=1)
        more = room & (others.max(axis=1) > model.outstanding)
        rows = rows[more]
        members[rows, members[rows].argmin(axis=1)] = others[more].argmax(axis=1)
    return members
