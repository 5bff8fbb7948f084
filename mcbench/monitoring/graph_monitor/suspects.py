"""Decide which sensors to blame for a window."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from mcbench.monitoring.graph_monitor.behaviour import FrameResiduals
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.scoring import WindowVerdicts, is_alarm
from mcbench.monitoring.graph_monitor.series import Frames, evenly, window_sums, windows
from mcbench.monitoring.graph_monitor.sets import Members
from mcbench.monitoring.graph_monitor.settings import DetectSettings

if TYPE_CHECKING:
    from mcbench.monitoring.graph_monitor.model import MonitorModel

OUTSTANDING = 0.995  # a sensor stands out if it beats the strongest in this share of clean windows
NEARLY = 0.85  # of a set's energy is as good as all of it


def outstanding_strength(clean: Frames, settings: DetectSettings) -> float:
    """Return the strength that the strongest sensor seldom reaches in these clean residuals."""
    most = max(2**22 // clean[: settings.window].size, 50)
    sample = evenly(windows(clean, settings.window), most)
    strongest = np.fmax.reduce(strength(sample, settings.sums_windows), axis=1)
    return float(np.nanquantile(strongest, OUTSTANDING))


def strength(z: np.ndarray, summed: bool) -> np.ndarray:
    """Reduce [windows, frames, …] to the size of each window's sum, or else of its energy, in σ."""
    if summed:
        return np.abs(z.sum(axis=1)) / z.shape[1] ** 0.5
    return np.sqrt(np.einsum("wf...,wf...->w...", z, z))


def find_suspects(
    model: MonitorModel, residuals: FrameResiduals, verdicts: WindowVerdicts
) -> tuple[Members, Float[np.ndarray, "windows width"]]:
    """Return each window's suspects, the strongest first, and their strengths in deviations.

    A strength is measured in the view that the window's kind comes from.
    """
    settings, members, kind = model.settings, verdicts.members, verdicts.kind
    predicted = (kind == Kind.OFFSET) | (kind == Kind.NOISE)
    alarms = np.flatnonzero(is_alarm(verdicts.p_value, settings.pfa) & predicted)
    if len(alarms) and settings.set_constraint.ignores_other_nodes:  # else a change may break it
        z, starts = _frames_of_windows(residuals.z, alarms, settings.window)
        members[alarms] = _reviewed(model, z, starts, members[alarms])
    members = np.sort(np.where(np.isnan(verdicts.score)[:, None], -1, members), axis=1)
    members[:, 1:][members[:, 1:] == members[:, :-1]] = -1  # a moving attack repeats its nodes

    strengths = np.zeros(members.shape)
    for named_kind, frames, summed in (
        (Kind.OFFSET, residuals.z, settings.sums_windows),
        (Kind.NOISE, residuals.z, False),
        (Kind.DRIFT, residuals.level, True),
        (Kind.RELATION, residuals.misfit, True),
    ):
        if len(these := np.flatnonzero(kind == named_kind)):
            rows = these[:, None, None] + np.arange(settings.window)[:, None]
            strengths[these] = strength(np.nan_to_num(frames[rows, members[these, None]]), summed)
    order = np.argsort(np.where(members < 0, 1, -strengths), axis=1, kind="stable")
    return np.take_along_axis(members, order, 1), np.take_along_axis(strengths, order, 1)


def _frames_of_windows(z: Frames, starts: np.ndarray, length: int) -> tuple[Frames, np.ndarray]:
    """Return the frames of these windows, each once and with 0 for a gap, and the new starts."""
    added = np.diff(starts, prepend=-length).clip(max=length)
    placed = np.cumsum(added) - length
    return np.nan_to_num(z[np.arange(added.sum()) + np.repeat(starts - placed, added)]), placed


def _reviewed(model: MonitorModel, z: Frames, starts: np.ndarray, members: Members) -> Members:
    """Correct the suspects that the search named, in the windows that start at these frames.

    A sensor that misreads also spoils its neighbours' predictions: where that explains the whole
    set, it is named alone. And a set has one sign and like strengths, so an outstanding sensor
    that is no neighbour of a suspect takes a free place.
    """
    window = model.settings.window
    energy = window_sums(np.square(z, dtype=float), window)[starts]
    named, near = _named_and_near(model, members)
    explained, (rows, sensors) = np.zeros(energy.shape), np.nonzero(near & (energy > 0))
    explained[rows, sensors] = model.behaviour.predictor.explained_by_misreading(
        z, starts[rows], sensors, window
    )
    explained *= explained - energy * ~named >= NEARLY * (energy * named).sum(axis=1)[:, None]
    alone = explained.any(axis=1)
    explained = np.where(named, np.maximum(explained, energy), NEARLY * explained)  # members first
    members[alone] = -1
    members[alone, 0] = explained[alone].argmax(axis=1)

    if model.settings.sums_windows:
        energy = window_sums(z.astype(float), window)[starts] ** 2 / window
    rows, strengths = np.arange(len(starts)), np.sqrt(energy)
    while len(rows):
        named, near = _named_and_near(model, members[rows])
        others = np.where(near, 0, strengths[rows])
        room = (named.sum(axis=1) < model.sets.width) & (members[rows] < 0).any(axis=1)
        growing = room & (others.max(axis=1) > model.outstanding)
        rows = rows[growing]
        members[rows, members[rows].argmin(axis=1)] = others[growing].argmax(axis=1)
    return members


def _named_and_near(model: MonitorModel, members: Members) -> tuple[np.ndarray, np.ndarray]:
    """Flag, for each set, the sensors in it, and the sensors in it or next to it."""
    named = np.zeros((len(members), len(model.network.positions) + 1), bool)
    np.put_along_axis(named, members, True, axis=1)
    named = named[:, :-1]
    return named, named | ((model.neighbours @ named.T).T > 0)
