"""`mcbench.novelty`: train on labelled rows or on clean ones, and test the detector."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mcbench.engine.devices import Hardware
from mcbench.files.writing import writing
from mcbench.monitoring.one_class import calibration, predictions
from mcbench.monitoring.one_class.detector import NoveltyDetector
from mcbench.monitoring.one_class.ensemble import Ensemble
from mcbench.monitoring.one_class.features import remarks
from mcbench.monitoring.one_class.labelled import read, read_clean, read_labelled, splits
from mcbench.monitoring.one_class.models import features_of, fit_groups
from mcbench.monitoring.one_class.result import Novelty, Training
from mcbench.monitoring.one_class.settings import DEFAULT_PFA, Options, Settings
from mcbench.monitoring.one_class.sources import file_names, sources_of
from mcbench.settings import command

log = logging.getLogger(__name__)

Progress = Callable[[str, int, int], None]


def study(settings: Settings, progress: Progress | None = None) -> Novelty | Training:
    options = settings.checked()
    if settings.is_labelled:
        return _with_labels(settings, options, progress)
    return _without_labels(settings, replace(options, pfa=options.pfa or DEFAULT_PFA))


novelty = command(Settings, study)


def _with_labels(settings: Settings, options: Options, progress: Progress | None) -> Novelty:
    from mcbench.monitoring.one_class.comparison import compare  # the baselines load slowly

    data = read_labelled(settings)
    parts = splits(data, settings.split, settings.seed)
    options = replace(options, groups=data.groups)
    notes, out = _start(settings, options, data.remarks)
    result = compare(data, parts, options, settings.seed, progress)
    result.remarks[:0] = data.summaries + notes
    if out is not None:
        from mcbench.monitoring.one_class.report import write_study

        result.page = write_study(result, out, file_names(settings.files))
    return result


def _without_labels(settings: Settings, options: Options) -> Training:
    data = read_clean(settings)
    files = sources_of(settings.files)
    watched = [name for names in data.groups.values() for name in names]
    tables = [read(file, settings, watched) for file in files]
    options = replace(options, groups=data.groups)
    notes, out = _start(settings, options, data.remarks)
    models = fit_groups(data.values, data.names, options, whole_grid=False)
    for note in remarks(data.values, data.names, features_of(models)):
        log.info(note)
        notes.append(note)
    ensemble = Ensemble(options, data.names, models)
    found = calibration.on_time_blocks(ensemble, data.values, options.pfa or DEFAULT_PFA)
    held_out = found.held_out.assign(row=data.rows[found.held_out.row - 1] + 1)
    result = Training(NoveltyDetector.of(found.ensemble), held_out, data.summaries + notes)
    if out is not None:
        from mcbench.monitoring.one_class.report import write_training

        result.page = write_training(result, out, file_names(settings.train))
    if files:
        result.predictions = predictions.predict(found.ensemble, files, tables)
        if out is not None:
            predictions.write(result.predictions, out)
    return result


def _start(settings: Settings, options: Options, notes: list[str]) -> tuple[list[str], Path | None]:
    """Say what will be done, and make the output folder, so as to fail before the work."""
    groups = options.groups or {}
    sizes = [
        f"{group} ({len(names)} {'columns' if len(names) > 1 else 'column'})"
        for group, names in groups.items()
    ]
    tie = "" if len(groups) % 2 else f"; a tied vote counts as {options.tie}"
    notes = [*notes, f"Groups: {', '.join(sizes)}{tie}."]
    log.info("%s\nRunning on %s.", "\n".join(notes), Hardware.choose(options.device))
    if settings.out is None:
        return notes, None
    out = Path(settings.out).expanduser()
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    return notes, out
