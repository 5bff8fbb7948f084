"""Looks for the faults that a detector's own rows can show, and says what was measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcbench.errors import listed

if TYPE_CHECKING:
    from mcbench.monitoring.one_class.drift import Drift

MIN_SENSITIVITY = 0.5
MAX_FALSE_ALARM = 0.25  # where no rate was asked for
# Neighbouring rows are alike, so alarms come in runs, and a rate varies more than a binomial one.
PFA_FACTOR, SPARE_ALARMS = 3, 2
MIN_THRESHOLD = 0.01  # of ρ: below it, a row must be far from every training row for an alarm


@dataclass(frozen=True)
class Assessment:
    """This is the outcome of a detector's own test, with the measurements that led to it."""

    passed: bool  # whether the test found no fault
    reason: str

    def __str__(self) -> str:
        """Return the reason for the verdict, after a warning if the detector failed."""
        # No test can vouch for later rows, so a pass states only what was measured.
        if self.passed:
            return self.reason
        return f"The detector fails its own test. {self.reason}"


def with_labels(
    sensitivity: float, false_alarm: float, normal_rows: int, pfa: float | None, where: str
) -> Assessment:
    """Judge a detector by its rates on test rows. `where` names them, as in "On its test rows"."""
    faults = []
    if sensitivity < MIN_SENSITIVITY:
        faults.append("misses most attacks")
    if false_alarm > tolerated_rate(pfa, normal_rows):
        faults.append("raises too many false alarms")
    elif sensitivity <= false_alarm:
        faults.append("does no better than chance")
    rates = (
        f"{where}, the detector flags {sensitivity:.1%} of attacks and {false_alarm:.1%} of normal "
        "rows"
    )
    if not faults:
        return Assessment(True, f"{rates}.")
    return Assessment(
        False,
        f"{rates}, so it {' and '.join(faults)}. Before you rely on it, train on more normal rows, "
        "leave out columns that drift, or group the columns by device.",
    )


def without_labels(
    alarms: int, rows: int, pfa: float, threshold: float, drift: Drift
) -> Assessment:
    """Judge a detector by its clean rows alone.

    A detector that was set up without the newest `rows` raised `alarms` on them. `threshold` is the
    final one, from all rows.
    """
    measured = (
        f"Set up on the earlier rows alone, the detector flags {alarms / rows:.1%} of the newest "
        f"{rows:,} clean rows, where {100 * pfa:g}% was asked for."
    )
    if drift.carries_vote:
        return Assessment(
            False,
            f"These columns drift within the clean rows: {listed(drift.columns)}. If they go on "
            "drifting, most later rows may raise an alarm. Leave them out, or train on a period "
            f"in which their levels recur several times. {measured}",
        )
    if threshold < MIN_THRESHOLD:
        return Assessment(
            False,
            f"At least {100 * pfa:g}% of the clean rows are far from all rows of other periods, so "
            "the threshold lets all but gross faults pass. Remove faulty rows, or train on a "
            "period in which each way of operating recurs.",
        )
    if alarms / rows > tolerated_rate(pfa, rows):
        return Assessment(
            False,
            f"{measured} The final threshold allows for these rows, but a further change of this "
            "kind may raise false alarms. Check them for a fault, or train on a longer period.",
        )
    on_drift = "No column drifts within the clean rows."
    if drift.columns:
        names = listed(drift.columns)
        on_drift = f"These columns drift, but in too few groups to win the vote: {names}."
    return Assessment(
        True, f"{measured} {on_drift} Any later change in normal operation may raise more alarms."
    )


def tolerated_rate(pfa: float | None, rows: int) -> float:
    """Return the highest share of so many normal rows that may raise an alarm in a passed test."""
    if pfa is None:
        return MAX_FALSE_ALARM
    return PFA_FACTOR * pfa + SPARE_ALARMS / rows
