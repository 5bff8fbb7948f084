"""From series to the table of results: one row for each point, detector, ONR and P_fa."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcbench.detectors import thesis
from mcbench.results import metrics
from mcbench.results.null import Null
from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.models import MODELS, AttackModel
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import rates
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.series import STUDY, Hypothesis, Series, distribution  # noqa: F401
from mcbench.studies.versions import superseded

_THESIS_STATISTIC = ("exact", "relaxed", "reference", "topk", "oracle")


def table(series: Sequence[Series], pfas: Sequence[float] | None = None) -> pd.DataFrame:
    """Without `pfas`, at each P_fa that was asked for when the series were run."""
    together = defaultdict(list)
    for pair in (every := list(pairs(series))):
        together[pair[0].point, pair[0].key.onr].append(pair)
    tails = defaultdict(list)
    for one in series:
        if one.key.is_tail:
            tails[_variant(one)].append(one)
    nulls = {null.name: null for _, null in every}
    known = {name: null_of(null, tails[_variant(null)]) for name, null in nulls.items()}
    assumed = {
        _variant(one): null_of(one, tails[_variant(one)])
        for one in _started(series, Hypothesis.ASSUMED_NULL)
    }
    older = superseded(series)
    rows = [
        row
        | _comparisons((attack, null), together[attack.point, attack.key.onr])
        | _version(attack, older)
        for attack, null in every
        for row in _rows(
            attack, null, known[null.name], assumed.get(_variant(attack)), pfas or attack.info.pfa
        )
    ]
    result = pd.DataFrame(rows)
    if "superseded" in result:
        result["superseded"] = result["superseded"].eq(True)
    result.attrs["params"] = list(dict.fromkeys(k for one in series for k in one.key.params))
    result.attrs["axes"] = sorted({one.info.axis for one in series if one.info.axis})
    return result


def pairs(series: Sequence[Series]) -> Iterator[tuple[Series, Series]]:
    """Each attack's series with its null, where both have trials."""
    nulls = {(_variant(one), one.key.onr): one for one in _started(series, Hypothesis.NULL)}
    for one in _started(series, Hypothesis.ATTACK):
        if null := nulls.get((_variant(one), one.key.onr)) or nulls.get((_variant(one), 0.0)):
            yield one, null


def naming(series: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the named nodes, the hits among them, and the trials that had each such pair."""
    if (counted := rates.named_and_hits(series)) is None:
        return None
    named, hits = counted
    return named.values, hits.values, named.counts


def labels(series: Series) -> dict[str, Any]:
    """The columns that say what a series is of. The null has ONR 0."""
    config = {k: v for k, v in series.config.items() if not k.endswith("_hash")}
    onr = series.key.onr if series.key.hypothesis is Hypothesis.ATTACK else 0.0
    attacked = rates.attacked_cells(series) / config["frames"]
    return {
        "graph": series.info.graph,
        **config,
        "instances": series.info.instances,
        "attacked": round(attacked),
        "detector": series.key.detector,
        **{k: str(v) if isinstance(v, list) else v for k, v in series.key.options.items()},
        **series.key.params,
        **{k: v for k, v in series.key.stored().items() if k in ("sigma_of", "assumed")},
        "onr": onr,
        "snr": float(f"{onr * config['nodes'] / attacked:.10g}"),
    }


def theory(attack: Series, null: Series, pfas: Sequence[float]) -> dict[str, np.ndarray]:
    """The thesis's theoretical P_d, and the real false-alarm rate of its thresholds.

    Both come from the kept trials, and are NaN for a detector that the thesis has no formula for.
    """
    detector, config, nominal = attack.key.kind, attack.config, np.asarray(pfas, float)
    rows, null_rows = attack.tally.rows, null.tally.rows
    if detector == "lasso":
        pd_theory = thesis.matched_filter_pd(rows["fitted"], nominal)
        pfa_theory = thesis.matched_filter_pfa(null_rows["statistic"], null_rows["fitted"], nominal)
    elif detector in _THESIS_STATISTIC and attack.key.options.get("size_rule") != "penalised":
        model = _assumed_model(attack)
        pd_theory = thesis.chi_square_pd(
            *thesis.as_chi_square(rows, model, config["frames"]), nominal
        )
        pfa_theory = thesis.chi_square_pfa(
            *thesis.as_chi_square(null_rows, model, config["frames"]), nominal
        )
    else:
        pd_theory = pfa_theory = np.full(len(nominal), np.nan)
    return {"pd_theory": pd_theory, "pfa_theory": pfa_theory}


def _comparisons(
    pair: tuple[Series, Series], rivals: Sequence[tuple[Series, Series]]
) -> dict[str, Any]:
    """Against the other detectors at the same point and ONR; `optimal` needs the same noise."""
    attack, options = pair[0], pair[0].key.options
    columns: dict[str, Any] = dict.fromkeys(
        ["speedup", "optimal", "optimal_low", "optimal_high"], np.nan
    )
    for rival, rival_null in rivals:
        if rival.key.kind == "reference" and (attack.key.kind != "reference" or rival is attack):
            columns["speedup"] = _rate(*pair) / _rate(rival, rival_null)
        same_rule = options.get("size_rule") == rival.key.options.get("size_rule")
        if (
            rival.key.kind == "exact"
            and same_rule
            and attack.info.own_noise == rival.info.own_noise
        ):
            ours, best = (one.tally.rows["statistic"] for one in (attack, rival))
            reached = np.isclose(ours[: len(best)], best[: len(ours)], rtol=1e-5, atol=0)
            columns |= metrics.proportion(reached.sum(), len(reached)).columns("optimal")
    return columns


def _assumed_model(series: Series) -> AttackModel:
    config = series.config
    if (
        name := series.info.attack_model
        or config.get("assumed_attack")
        or config.get("attack_model")
    ):
        return MODELS[name]
    return ATTACKS.classes[series.config["attack"]].model


def _version(series: Series, older: set[str]) -> dict[str, Any]:
    """Of the user's own code in it, if there is any."""
    codes = [code for code in (series.key.code, series.config.get("attack_code_hash")) if code]
    return {"fingerprint": " ".join(codes), "superseded": series.name in older} if codes else {}


def _rate(attack: Series, null: Series) -> float:
    return (attack.tally.trials + null.tally.trials) / (attack.tally.seconds + null.tally.seconds)


def _variant(series: Series) -> tuple[str, str]:
    return series.point, series.key.variant


def _started(series: Iterable[Series], hypothesis: Hypothesis) -> list[Series]:
    return [one for one in series if one.key.hypothesis is hypothesis and one.tally.trials]


def _rows(
    attack: Series, null: Series, under_null: Null, assumed: Null | None, pfas: Sequence[float]
) -> Iterator[dict[str, Any]]:
    tallies = attack.tally, null.tally
    seconds = sum(tally.seconds for tally in tallies)
    shared = {
        **rates.area_under_roc(attack, null).columns("auc"),
        **rates.naming_measures(attack),
        **{flag: int(sum(tally.sums.get(flag, 0) for tally in tallies)) for flag in FLAGS},
        "seconds": seconds,
        "compile_seconds": sum(tally.compile_seconds for tally in tallies),
        "rate": _rate(attack, null),
        "device": attack.info.device,
        "versions": attack.info.version_text,
        "point": attack.point,
    }
    found = under_null.threshold(pfas).columns("threshold")
    found["threshold_method"] = under_null.method(pfas).astype(object)
    found |= rates.detection_rate(attack, null, under_null, pfas).columns("pd")
    found |= theory(attack, null, pfas)
    if assumed is not None:
        found |= assumed.alarm_rate(under_null, pfas).columns("pfa_assumed")
    if attack.info.attacked_range:
        shared["fewest_attacked"], shared["most_attacked"] = attack.info.attacked_range
    if attack.info.attack_model:
        shared["attack_model"] = attack.info.attack_model
    if attack.info.needed:
        shared["probe"] = bool(attack.info.probe)
    if attack.info.standing:
        shared["standing"] = attack.info.standing
    if ATTACKS.classes.get(attack.config["attack"], Attack).saves_energy:
        shared["onr_spent"] = attack.key.onr * attack.info.spent
    found["pfa_reached"] = under_null.reached(pfas)
    for index, pfa in enumerate(pfas):
        yield {
            "study": STUDY,
            **labels(attack),
            "pfa": pfa,
            "trials": attack.tally.trials,
            "null_trials": null.tally.trials,
            **{name: values[index] for name, values in found.items()},
            **shared,
        }
