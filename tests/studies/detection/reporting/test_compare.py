from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.engine.binning import Binning
from mcbench.engine.tally import KEPT_TRIALS, Histogram, Tally
from mcbench.errors import InputError
from mcbench.results import differences, metrics
from mcbench.results.seeds import mean_of_seeds
from mcbench.results.store import Store
from mcbench.studies.detection.reporting.comparison import compared
from mcbench.studies.detection.reporting.sources import of_series
from mcbench.studies.detection.series import Hypothesis
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.study import stored_series
from tests.helpers.paths import ROOT

RUN = {"nodes": 12, "max_nodes": 2, "max_inner_edges": 0, "snr": [0.5, 2], "trials": 4000}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    mcbench.run(detectors=["exact", "topk", "energy"], out=folder, **RUN)
    return folder


def normal_detectors(out, seeds, correlation, trials, pfa, shifts=(3, 3)):
    """The comparisons of two statistics that are normal, and shifted under attack."""
    stored = [one for one in stored_series(DETECTION, out) if one.key.detector == "energy"]
    null = next(one for one in stored if one.key.hypothesis is Hypothesis.NULL)
    attack = next(one for one in stored if one.key.hypothesis is Hypothesis.ATTACK)
    info = replace(null.info, binning=[0, 1], groups=None)
    binning, rng = Binning.of(0, 1), np.random.default_rng(0)
    edges, series = binning.edges(np.arange(binning.count)), []
    for seed in range(seeds):
        for like, moved in (null, (0, 0)), (attack, shifts):
            first, other = rng.normal(size=(2, trials[0]))
            second = correlation * first + np.sqrt(1 - correlation**2) * other
            for name, values, shift, count in zip(
                "ab", (first, second), moved, trials, strict=True
            ):
                values = values[:count] + shift
                bins = np.searchsorted(edges, np.sort(values), side="right") - 1
                tally = Tally(
                    trials=count,
                    seconds=1,
                    histograms={"statistic": Histogram(*np.unique(bins, return_counts=True))},
                    rows={"statistic": values[:KEPT_TRIALS]},
                )
                key, config = replace(like.key, detector=name), like.config | {"seed": seed}
                series.append(replace(like, key=key, config=config, info=info, tally=tally))
    sweep = of_series(series, Store(out), [pfa])
    widths = np.reshape([np.ptp(row.measures.pd) for row in sweep.unpooled], (-1, 2))
    rows = sweep.table(compared(sweep, ["a"], ["b"]), [])
    return rows.assign(unpaired=np.hypot(*widths.T))


@pytest.mark.parametrize(("correlation", "widest"), [(0, 1.1), (0.97, 0.7)])
def test_equal_detectors_are_seldom_called_different(out, correlation, widest):
    rows = normal_detectors(out, 200, correlation, (3000, 3000), 0.01)
    assert ((rows.difference_low > 0) | (rows.difference_high < 0)).mean() <= 0.08
    widths = rows.difference_high - rows.difference_low
    assert 3.5 * rows.difference.std() < widths.mean() <= widest * rows.unpaired.mean()


def test_a_true_difference_is_covered_with_unequal_trials(out):
    rows = normal_detectors(out, 50, 0.99, (12_000, 2000), 0.01, shifts=(3, 2))
    truth = np.subtract(*stats.norm.sf(stats.norm.isf(0.01) - np.array([3, 2])))
    assert ((rows.difference_low < truth) & (truth < rows.difference_high)).mean() >= 0.9
    assert (rows.difference_low > 0).all()


def test_the_benchmark_runs_on_a_few_seeds(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import compare

    found = compare.measure(3, 4000, [0.01], {"alike": compare.PAIRS["alike"]}).iloc[0]
    assert found.different < 0.5 and found.width_over_unpaired <= 0.7


def test_the_differences_are_those_of_the_table_and_of_the_trials(out):
    rows, trials = mcbench.compare(out, "topk", "exact"), mcbench.load_trials(out)
    each = mcbench.load(out).set_index("detector")
    assert list(rows.snr) == RUN["snr"] and rows.shared_noise.all()
    assert list(rows.difference) == pytest.approx(each.pd["topk"].values - each.pd["exact"].values)
    attacks = Store(out).read_attacked(rows.point[0])[:, 0]

    def errors(detector):
        named = trials.query("detector == @detector and snr == 2").named
        return np.array([len({*one} ^ {*attacks[i % len(attacks)]}) for i, one in enumerate(named)])

    paired = stats.ttest_rel(errors("topk"), errors("exact")).confidence_interval()
    found = rows.error_difference_low[1], rows.error_difference_high[1]
    assert found == pytest.approx(tuple(paired), abs=0.02 * (paired.high - paired.low))
    back = mcbench.compare(out, "exact", "topk")
    assert list(back.difference_low) == pytest.approx(list(-rows.difference_high))
    assert mcbench.compare(out, "exact", "energy", pfa=0.1).error_difference.isna().all()


def test_noise_that_is_not_shared_is_said_to_be(out, tmp_path):
    series = stored_series(DETECTION, out, rows=True)
    for one in series:
        if one.key.detector == "topk":
            rows = {name: np.roll(values, 1, axis=0) for name, values in one.tally.rows.items()}
            one.tally, one.info.own_noise = replace(one.tally, rows=rows), True
    Store(tmp_path).write([one.record() for one in series])
    paired, unpaired = (mcbench.compare(one, "topk", "exact").iloc[1] for one in (out, tmp_path))
    assert not unpaired.shared_noise and abs(unpaired.correlation) < 0.1 < 0.7 < paired.correlation
    widths = [row.difference_high - row.difference_low for row in (paired, unpaired)]
    each = mcbench.load(out).query("snr == 2 and detector != 'energy'")
    assert widths[0] < widths[1] == pytest.approx(np.hypot(*each.pd_high - each.pd_low), rel=0.1)


def test_thresholds_share_less_beyond_the_kept_trials():
    nulls = np.random.default_rng(0).normal(size=(2, 10_000))
    first, second = map(differences.KeptStatistics, (nulls[0], nulls[0] + 0.3 * nulls[1]))
    shared = [differences.threshold_correlation(first, second, pfa) for pfa in (1e-2, 1e-4, 1e-6)]
    assert 0.8 > shared[0] > shared[1] > shared[2] > 0


@pytest.mark.parametrize(
    ("names", "message"),
    [(("exakt", "topk"), "Did you mean 'exact'"), (("topk", "topk"), "another"), ((1, 2), "name")],
)
def test_bad_names_are_refused(out, names, message):
    with pytest.raises(InputError, match=message):
        mcbench.compare(out, *names)


def test_the_interval_of_seeds_covers_their_mean_and_narrows():
    rng, widths = np.random.default_rng(0), []
    for seeds in 3, 12, 48:
        own = metrics.proportion(rng.binomial(1000, rng.uniform(0.4, 0.6, 400 * seeds)), 1000)
        _, low, high = mean_of_seeds(own, np.arange(400).repeat(seeds))
        assert 0.92 <= np.mean((low < 0.5) & (high > 0.5)) <= 0.985
        widths.append(np.mean(high - low))
    assert widths[0] > 2 * widths[1] > 3.8 * widths[2]
    alone = metrics.proportion([1000, 3], 1000)
    assert np.array(mean_of_seeds(alone, np.arange(2))) == pytest.approx(np.array(alone))
