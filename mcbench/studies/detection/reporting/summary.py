"""Writes the paragraphs that open a detection study's page: what was run, and what to beware of."""

from collections.abc import Iterator

from mcbench.reports.sweep_view import Rows
from mcbench.results.null import SUBSET
from mcbench.results.rows import by_title, by_value, grouped
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection.reporting.sweep import DetectionSweep, without_probes
from mcbench.studies.detection.reporting.view import NAMES, instances_of, span


def paragraphs(sweep: DetectionSweep) -> list[str]:
    """Return the summary of a sweep, followed by the notes that its results call for."""
    return [*_what_was_run(sweep), *_thresholds(sweep), *_standings(sweep), *_flags(sweep)]


def _what_was_run(sweep: DetectionSweep) -> Iterator[str]:
    """Say how many points, trials and seeds there are, and what the intervals mean."""
    rows, strength = sweep.unpooled, NAMES[sweep.axis]
    asked, points = without_probes(rows), {attack.point for attack in sweep.attacks}
    yield (
        f"Points: {len(points):,}. Trials at each {strength}: "
        f"{span(row.measures.trials for row in asked or rows)}, {instances_of(rows)}. Thresholds "
        "come from the simulated null. The error counts the missed and the wrongly named nodes "
        "in a frame."
    )
    if len(asked) < len(rows):
        yield (
            f"The strengths that only the search for the {strength} needed has tried are "
            "not shown as results. To get results at a strength, run it with snr= or onr=."
        )
    seeds = [len(row.seeds) for row in sweep.pooled]
    if max(seeds) == 1:
        yield "Bands, and the columns low and high, are 95% intervals."
    else:
        yield (
            f"Points that differ only in the seed form a scenario; each value is the mean of "
            f"its {span(seeds)} seeds, and s.d. is their standard deviation. "
            "Bands, and the columns low and high, are 95% intervals of that mean."
        )


def _thresholds(sweep: DetectionSweep) -> Iterator[str]:
    """Say where a threshold is missing, comes from subset simulation, or lies at a tie."""
    empty = [row for row in sweep.pooled if not row.has("pd")]
    for pfa, rows in by_value(empty, "pfa").items():
        yield (
            f"P_d at P_fa = {pfa:g} is empty for {_titles(rows)} in {len(rows):,} rows: the "
            "null was not simulated that far. Run again with this pfa."
        )
    far = [row for row in sweep.unpooled if row.measures.threshold_method == SUBSET]
    for pfa, rows in by_value(far, "pfa").items():
        yield f"At P_fa = {pfa:g}, subset simulation gave the threshold of {_titles(rows)}."
    tied = [row for row in sweep.unpooled if row.measures.pfa_reached < row["pfa"] / 2]
    for pfa, rows in by_value(tied, "pfa").items():
        yield (
            f"The statistic of {_titles(rows)} ties at the threshold for P_fa = {pfa:g}, so the "
            "false-alarm rate is lower than that; see pfa_reached."
        )


def _standings(sweep: DetectionSweep) -> Iterator[str]:
    """Say how good each detector is known to be, and where, if that differs by scenario."""
    for title, rows in by_title(sweep.unpooled).items():
        known = [row for row in rows if row.measures.standing]
        for standing, alike in grouped(known, lambda row: row.measures.standing).items():
            where = ""
            if len(alike) < len(rows):
                where = f" ({'; '.join(dict.fromkeys(map(sweep.describe, alike)))})"
            yield f"The standing of {title}{where}: {standing}."


def _flags(sweep: DetectionSweep) -> Iterator[str]:
    """Say which detectors had trials that failed, or that were not solved as they should be."""
    for title, rows in by_title(sweep.unpooled).items():
        for flag, meaning in FLAGS.items():
            if count := max(getattr(row.measures, flag) for row in rows):
                yield f"{title}: at one {NAMES[sweep.axis]}, {count:,} trials {meaning}."


def _titles(rows: Rows) -> str:
    """List the detectors of some rows, for a sentence."""
    return ", ".join(by_title(rows))
