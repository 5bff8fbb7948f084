"""Run `mcbench detect`, which looks for faults and attacks in a table of readings."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcbench.cli import options
from mcbench.errors import InputError
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.settings import declared, setting

if TYPE_CHECKING:
    from mcbench.monitoring.graph_monitor.detect import Outcome
    from mcbench.monitoring.graph_monitor.result import Detection

ALARM_STATUS = 3
BLIND_STATUS = 4
LOCK_SECONDS = 600  # for which a call waits for another on the same monitor
MAX_EVENTS = 15  # printed
MAX_SUSPECTS = 5


@dataclass
class Service:
    """These are the options for running a monitor from a scheduler."""

    save: str | None = setting(
        None, "write the fitted monitor; no readings are needed", heading="Service", is_path=True
    )
    monitor: str | None = setting(
        None,
        "judge the new rows with a saved monitor, and record them in its file or in that of --save",
        is_path=True,
    )
    json: bool = setting(False, "print one JSON object in place of the table")
    exit_code: bool = setting(
        False,
        f"exit with {ALARM_STATUS} if a window raises an alarm; else with {BLIND_STATUS} if new "
        "rows are left unjudged, or no window is judged",
    )


HELP = options.help_text(
    """\
Usage: mcbench detect READINGS --history FILE ... [OPTIONS]
       mcbench detect READINGS --phi FILE --sigma NUMBER [OPTIONS]
       mcbench detect READINGS --monitor FILE [--json] [--exit-code]

Says whether anything is wrong in the readings, when, of what kind, and at which nodes. Prints the
events, and writes tables and a page.

Examples
  mcbench simulate out=demo
  mcbench detect demo/readings.csv --graph demo/graph.csv --history demo/history.csv
  mcbench detect today.xlsx --history last_month.xlsx --exclude comment --pfa 0.001
  mcbench detect demo/readings.csv --phi demo/phi.mtx --sigma 1 --attack varying
  mcbench detect --history may.csv june.csv --save plant.npz
  mcbench detect new.csv --monitor plant.npz --json --exit-code
""",
    DetectSettings,
    Service,
)


def main(arguments: list[str]) -> None:
    """Run the command with the arguments that follow its name."""
    given = options.parse("detect", arguments, DetectSettings, Service)
    service = options.take(given, Service)
    if "readings" not in given and not service.save and len(given.get("history", ())) > 1:
        given["readings"] = given["history"].pop()  # they were typed after the history
    if "readings" not in given and (service.monitor or not service.save):
        raise InputError("No readings are given. See `mcbench detect --help`.")

    from mcbench.monitoring.graph_monitor.saving import MONITOR_FILE

    if service.save:
        MONITOR_FILE.require_replaceable(service.save)
    if "readings" not in given:
        _fit_and_save(DetectSettings(**given), service)
        return
    with _locked(service.save or service.monitor):
        result = _judge(given, service)
    if service.exit_code and result.windows.alarm.any():
        sys.exit(ALARM_STATUS)
    if service.exit_code and result.blind_spots:
        sys.exit(BLIND_STATUS)


@contextmanager
def _locked(path: str | None) -> Iterator[None]:
    """Keep other calls from a monitor's file, so that none overwrites the record of another."""
    with ExitStack() as stack:
        if path is not None:
            from filelock import FileLock, Timeout

            from mcbench.files.writing import expanded, writing

            file = expanded(path).resolve()
            lock = FileLock(file.with_name(f".{file.name}.lock"), timeout=LOCK_SECONDS)
            with writing(file):
                try:
                    stack.enter_context(lock)
                except Timeout:
                    raise InputError(
                        f"Another call has held {path} for {LOCK_SECONDS} s. Let it end, or stop "
                        "it, and give these rows again."
                    ) from None
        yield


def _judge(given: dict[str, Any], service: Service) -> Detection:
    """Judge the readings, print the result, and then save the monitor if there is a file for it."""
    from mcbench.cli import terminal

    if service.monitor:
        monitor, result = _go_on(given, service.monitor)
    else:
        with terminal.progress_bar():
            monitor, result = _fit_and_detect(given, service)
    if service.json:
        terminal.echo(json.dumps(result.as_json()))
    else:
        _print(result)
    # Rows count as judged only once their result is out, so a kill can lose no alarm.
    if service.save or (service.monitor and result.rows):
        monitor.save(service.save or service.monitor or "")
    return result


def _fit_and_save(settings: DetectSettings, service: Service) -> None:
    """Fit a monitor without readings, save it, and print what to expect of it."""
    from mcbench.cli import terminal
    from mcbench.monitoring.graph_monitor.monitor import fit_monitor
    from mcbench.monitoring.graph_monitor.result import promised

    if settings.out is not None:
        raise InputError("--out holds the results for readings, and none are given.")
    with terminal.progress_bar():
        monitor, _ = fit_monitor(settings)
    with _locked(service.save):
        monitor.save(service.save or "")
    if service.json:
        facts = {"monitor": service.save, "pfa": settings.pfa, "notes": monitor.notes}
        terminal.echo(json.dumps(facts | promised(monitor.model).as_json()))
    else:
        terminal.echo(*repr(monitor).splitlines(), f"Saved in {service.save}.")


def _fit_and_detect(given: dict[str, Any], service: Service) -> Outcome:
    """Fit a monitor, judge the readings with it, and write the tables and the page."""
    from mcbench.monitoring.graph_monitor.detect import fit_and_detect, with_output

    given.setdefault("out", options.new_folder("detect", given["readings"]))
    settings, to_keep = DetectSettings(**given), service.save is not None
    return with_output(lambda: fit_and_detect(settings, to_keep), settings.readings, settings.out)


def _go_on(given: dict[str, Any], file: str) -> Outcome:
    """Judge the readings with a saved monitor."""
    from mcbench.monitoring.graph_monitor.detect import with_output
    from mcbench.monitoring.graph_monitor.monitor import Monitor

    readings, out = given.pop("readings"), given.pop("out", None)
    reading = {name: given.pop(name) for name in Monitor.READING_SETTINGS if name in given}
    if fixed := [
        options.spelled(option) for option in declared(DetectSettings) if option.name in given
    ]:
        raise InputError(
            f"{fixed[0]} was settled when the monitor was fitted. Leave it out, or fit a new "
            "monitor with --save."
        )
    monitor = Monitor.load(file, **reading)
    return with_output(lambda: (monitor, monitor.detect(readings)), readings, out)


def _print(result: Detection) -> None:
    """Print the strongest events as a table, and then the summary."""
    from mcbench.cli import terminal

    events, rows = result.strongest_events(MAX_EVENTS), []
    for event in events.itertuples():
        suspects = [
            f"{name}" if math.isnan(offset) else f"{name} {offset:+.3g}"
            for name, offset in zip(event.suspects, event.offsets, strict=True)
        ]
        shown = suspects if len(suspects) <= MAX_SUSPECTS else [*suspects[:MAX_SUSPECTS], "…"]
        cells = event.event, event.start, event.end, event.kind, f"{event.p_value:.2g}"
        rows.append([*map(str, cells), str(event.windows), ", ".join(shown)])
    if rows:
        abridged = len(events) < len(result.events)
        title = f"The {len(rows)} strongest events" if abridged else "Events"
        header = ["event", "start", "end", "kind", "p", "windows", "suspects and offsets"]
        terminal.print_table(title, header, rows)
        terminal.echo("")
    terminal.echo(*result.summary)
    if result.page:
        terminal.echo(f"Tables and page: {result.page}")
