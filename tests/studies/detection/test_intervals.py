"""Strengths and intervals hold where attacks differ from each other, and where trials fail."""

import numpy as np
import pytest
from scipy import stats

import mcbench


def one_or_six(rng, graph, frames):
    outliers = np.zeros((frames, len(graph)))
    outliers[:, rng.choice(len(graph), rng.choice([1, 6]), replace=False)] = 1
    return outliers


UNEVEN = {"attack": one_or_six, "nodes": 10, "constraint": "size", "max_nodes": 6}


def energy_pd(snr, sizes=(1, 6)):
    return stats.ncx2.sf(stats.chi2.isf(0.01, 40), 40, 4 * snr * np.array(sizes)).mean()


def test_each_instance_has_the_snr_or_the_onr_that_was_given():
    common = UNEVEN | {"detectors": "energy", "instances": 4096, "trials": 40_960}
    by_snr, by_onr = (mcbench.run(**common, **axis).iloc[0] for axis in ({"snr": 3}, {"onr": 0.8}))
    assert by_snr.pd == pytest.approx(energy_pd(3), abs=0.025)
    assert by_onr.pd == pytest.approx(energy_pd(0.8, [10]), abs=0.025)
    assert (by_snr.scaled_by, by_onr.scaled_by) == ("snr", "onr")


def test_the_heading_gives_the_range_of_sizes(command, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def some(rng): return np.tile(np.arange(50) < rng.choice([2, 4]), (4, 1))\n"
    )
    assert not command("run attack=mine.py:some detectors=energy snr=1 trials=1000")
    assert "attack on 2 to 4 of 50 nodes" in capsys.readouterr().out


def test_a_sample_is_not_attacked_before_the_attack_starts():
    def late(rng, graph, frames):
        return np.outer(np.arange(frames) >= 3, np.arange(len(graph)) == rng.integers(len(graph)))

    attacked = mcbench.sample(20, attack=late, nodes=10).attacked
    assert (attacked.sum(axis=2) == [0, 0, 0, 1]).all()


def first_node(z):
    return np.square(z).sum(axis=(1, 2)), np.zeros((len(z), 1), int)


def first_half(z):
    return np.square(z[:, :2]).sum(axis=(1, 2)), np.full((len(z), 1), -1)


@pytest.mark.slow
def test_intervals_hold_the_mean_over_attacks(tmp_path):
    half = stats.ncx2.sf(stats.chi2.isf(0.01, 20), 20, 2 * 3 * np.array([1, 6])).mean()
    error = 3.5 + 1 - 2 * 0.35  # one node is named, and is attacked in 35% of the trials
    held = []
    for seed in range(40):
        out = tmp_path / str(seed)
        detectors = [first_node, first_half]
        row = mcbench.run(**UNEVEN, detectors=detectors, snr=3, seed=seed, out=out).iloc[0]
        gain = mcbench.compare(out, "first_node", "first_half").iloc[0]
        held.append(
            [
                row.pd_low < energy_pd(3) < row.pd_high,
                abs(row.error - error) < 1.96 * row.error_se,
                row.precision_low < 0.35 < row.precision_high,
                gain.difference_low < energy_pd(3) - half < gain.difference_high,
                gain.error_difference_low < error - 3.5 < gain.error_difference_high,
            ]
        )
    assert (np.sum(held, axis=0) >= 36).all()


def test_instances_widen_an_interval_by_their_spread_and_no_more():
    common = {"detectors": "energy", "snr": 3, "trials": 400_000}
    uneven = mcbench.run(**UNEVEN, **common).iloc[0]
    spread = (energy_pd(3, [6]) - energy_pd(3, [1])) / 2
    assert uneven.pd_high - uneven.pd_low == pytest.approx(2 * 1.96 * spread / 16, rel=0.25)
    alike = mcbench.run(**UNEVEN | {"attack": "constant", "max_nodes": 3}, **common).iloc[0]
    assert alike.pd_high - alike.pd_low < 0.012


def test_precision_ends_where_the_instances_limit_it(caplog):
    row = mcbench.run(**UNEVEN, detectors="energy", snr=3, precision=0.03, trials=10**12).iloc[0]
    assert row.trials < 10**6 and "needs about instances=" in caplog.text


@pytest.mark.parametrize("limit", [60, 75, 110])
def test_the_interval_covers_either_outcome_of_failed_trials(limit):
    def energy_or(otherwise):
        def detector(z):
            energy = np.square(z).sum(axis=(1, 2))
            return np.where(energy > limit, otherwise, energy)

        return detector

    detectors = {"failing": energy_or(np.nan), "loud": energy_or(200.0), "quiet": energy_or(0.0)}
    failing, loud, quiet = mcbench.run(detectors=detectors, nodes=10, onr=0.5).itertuples()
    assert failing.failed > 0
    for name in "pd", "auc":
        low, high = (getattr(failing, name + end) for end in ("_low", "_high"))
        assert all(low <= getattr(row, name) <= high for row in (loud, quiet))
    assert np.isnan(failing.pd) == (limit < 100)
