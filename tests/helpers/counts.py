"""What a folder of results holds, without its timings."""

from mcbench.results.store import Store


def stored_counts(out):
    """Return the trials, histograms, sums and kept rows of each series, by its name."""
    return {
        record.name: (tally.trials, tally.histograms, tally.sums, tally.rows)
        for record in Store(out).read()
        if (tally := record.tally)
    }
