"""Whether a detector passes its own test, in plain words."""

from dataclasses import dataclass

MIN_SENSITIVITY = 0.5
MAX_FALSE_ALARM = 0.25  # where no rate was asked for
# Neighbouring rows are alike, so alarms come in runs, and a rate varies more than a binomial one.
PFA_FACTOR, SPARE_ALARMS = 3, 2
MIN_THRESHOLD = 0.01  # of ρ: below it, a row must be far from every training row for an alarm


@dataclass(frozen=True)
class Assessment:
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"The detector {'passes' if self.passed else 'fails'} its own test. {self.reason}"


def with_labels(
    sensitivity: float, false_alarm: float, normal_rows: int, pfa: float | None, where: str
) -> Assessment:
    """From rates on test rows. `where` says which, as in "On the test rows"."""
    faults = []
    if sensitivity < MIN_SENSITIVITY:
        faults.append("misses most attacks")
    if false_alarm > (MAX_FALSE_ALARM if pfa is None else _tolerated(pfa, normal_rows)):
        faults.append("raises too many false alarms")
    elif sensitivity <= false_alarm:
        faults.append("does no better than chance")
    rates = f"{where}, it flags {sensitivity:.1%} of attacks and {false_alarm:.1%} of normal rows"
    if not faults:
        return Assessment(True, f"{rates}.")
    return Assessment(
        False,
        f"{rates}, so it {' and '.join(faults)}. Before you rely on it, train on more normal rows, "
        "leave out columns that drift, or group the columns by device.",
    )


def without_labels(alarms: int, rows: int, pfa: float, threshold: float) -> Assessment:
    """From the alarms on the newest `rows`, and the threshold that all rows gave."""
    if threshold < MIN_THRESHOLD:
        return Assessment(
            False,
            f"At least {100 * pfa:g}% of the clean rows are far from all rows of other periods, so "
            "the threshold lets all but gross faults pass. Remove faulty rows, leave out columns "
            "that drift, or train on a period in which each way of operating recurs.",
        )
    rate = (
        f"Set up on the earlier rows alone, it flags {alarms / rows:.1%} of the newest {rows:,} "
        f"clean rows, where {100 * pfa:g}% was asked for."
    )
    if alarms / rows <= _tolerated(pfa, rows):
        return Assessment(True, rate)
    return Assessment(
        False,
        f"{rate} The final threshold allows for these rows, but a further change of this kind may "
        "raise false alarms. Check them for a fault, leave out columns that drift, or train on a "
        "longer period.",
    )


def _tolerated(pfa: float, rows: int) -> float:
    return PFA_FACTOR * pfa + SPARE_ALARMS / rows
