"""Defines `mcbench.novelty`, which trains a detector on labelled or clean rows, and tests it."""

import logging
from collections.abc import Callable
from dataclasses import replace

from mcbench.engine.devices import Hardware
from mcbench.errors import counted
from mcbench.files.writing import expanded
from mcbench.monitoring.one_class import calibration, output, predictions
from mcbench.monitoring.one_class.detector import NoveltyDetector
from mcbench.monitoring.one_class.ensemble import Ensemble
from mcbench.monitoring.one_class.features import remarks
from mcbench.monitoring.one_class.labelled import CleanRows, read, read_clean, read_labelled
from mcbench.monitoring.one_class.models import features_of, fit_groups
from mcbench.monitoring.one_class.result import Novelty, Training
from mcbench.monitoring.one_class.settings import DEFAULT_PFA, DetectorOptions, NoveltySettings
from mcbench.monitoring.one_class.sources import file_names, sources_of
from mcbench.monitoring.one_class.splits import splits
from mcbench.reports.folder import PAGE
from mcbench.settings import command

log = logging.getLogger(__name__)

Progress = Callable[[str, int, int], None]  # gets what is running, the work done and all the work


def study(settings: NoveltySettings, progress: Progress | None = None) -> Novelty | Training:
    """Train and test a detector as the settings say, and write its files if they give `out`."""
    options = settings.checked()
    result: Novelty | Training
    if settings.is_labelled:
        result = _with_labels(settings, options, progress)
    else:
        result = _without_labels(settings, options)
    if settings.out is not None:
        result.page = expanded(settings.out) / PAGE
    return result


novelty = command(NoveltySettings, study)


def _with_labels(
    settings: NoveltySettings, options: DetectorOptions, progress: Progress | None
) -> Novelty:
    """Choose γ on labelled rows, and test the detector beside the baselines."""
    from mcbench.monitoring.one_class.comparison import compare  # the baselines load slowly

    data = read_labelled(settings)
    parts = splits(data, settings.split, settings.seed)
    options = replace(options, groups=data.groups)
    written = [output.DETECTOR, output.SCORES, output.CRITERIA]
    with output.reserved_study(settings.out, written) as scratch:
        notes = _announce(options, data.remarks)
        result = compare(data, parts, options, settings.seed, progress)
        result.remarks[:0] = data.summaries + notes
        if scratch is not None:
            from mcbench.monitoring.one_class.report import write_study

            write_study(result, scratch, file_names(settings.files))
    return result


def _without_labels(settings: NoveltySettings, options: DetectorOptions) -> Training:
    """Train on the clean rows, and score the other files if there are any."""
    data = read_clean(settings)
    files = sources_of(settings.files)
    watched = [name for names in data.groups.values() for name in names]
    tables = [read(file, settings, watched) for file in files]
    written = [output.DETECTOR, *output.PREDICTIONS] if files else [output.DETECTOR]
    with output.reserved_study(settings.out, written) as scratch:
        result = _train_on_clean_rows(data, options)
        if files:
            result.predictions = predictions.predict(result.detector.ensemble_, files, tables)
        if scratch is not None:
            from mcbench.monitoring.one_class.report import write_training

            write_training(result, scratch, file_names(settings.train))
    return result


def _train_on_clean_rows(data: CleanRows, options: DetectorOptions) -> Training:
    """Fit each group's SVM, and set the threshold and the verdict on blocks of time."""
    pfa = options.pfa or DEFAULT_PFA
    options = replace(options, groups=data.groups, pfa=pfa)
    notes = _announce(options, data.remarks)
    models = fit_groups(data.values, data.names, options, whole_grid=False)
    for note in remarks(data.values, data.names, features_of(models)):
        log.info(note)
        notes.append(note)
    calibrated = calibration.on_time_blocks(Ensemble(options, data.names, models), data.values, pfa)
    held_out = calibrated.held_out.assign(row=data.rows[calibrated.held_out.row - 1] + 1)
    return Training(NoveltyDetector.of(calibrated.ensemble), held_out, data.summaries + notes)


def _announce(options: DetectorOptions, notes: list[str]) -> list[str]:
    """Log the notes, the groups and the hardware. Return the notes with a line on the groups."""
    groups = options.groups or {}
    sizes = [f"{group} ({counted(len(names), 'column')})" for group, names in groups.items()]
    tie = "" if len(groups) % 2 else f"; a tied vote counts as {options.tie}"
    notes = [*notes, f"Groups: {', '.join(sizes)}{tie}."]
    log.info("%s\nRunning on %s.", "\n".join(notes), Hardware.choose(options.device))
    return notes
