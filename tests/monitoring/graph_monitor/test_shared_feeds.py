"""Each public feed gets its right result, through the command and through `Monitor`."""

import json
from functools import cache

import pytest

from mcbench import Monitor
from tests.helpers.sensor_ring import scheduled_call


@cache
def fitted(history, hold):
    return Monitor.fit(history, hold=hold)


@pytest.fixture(params=["Monitor", pytest.param("command", marks=pytest.mark.slow)])
def serve(request, shared_data, tmp_path, capsys):
    """Fit on a history, give it the files in turn, and return the JSON of each call."""

    def run(history, *files, hold=False):
        history, *files = (shared_data / f"feeds/{name}.csv.gz" for name in (history, *files))
        if request.param == "Monitor":
            monitor = Monitor(fitted(history, hold).model, [])
            return [json.loads(json.dumps(monitor.detect(file).as_json())) for file in files]
        saved, answers = tmp_path / "plant.npz", []
        scheduled_call(capsys, "--history", history, "--save", saved, *["--hold"] * hold)
        for file in files:
            status, answer = scheduled_call(capsys, file, "--monitor", saved)
            assert status == (3 if answer["alarm"] else 4 * bool(answer["unjudged"]))
            answers.append(answer)
        return answers

    return run


def long_events(answer):
    return [event for event in answer["events"] if event["windows"] >= 12]


def assert_is_the_fault(answer):
    (event,) = answer["events"]
    offsets = dict(zip(event["suspects"], event["offsets"], strict=True))
    assert offsets == pytest.approx({"pH": 0.2, "Redox": -24}, rel=0.05)


@pytest.mark.parametrize(
    ("name", "sensors"),
    [("clean_day", []), ("flow_falls", ["Fm_2"]), ("turbidity_rises", ["Tp", "Trueb"])],
)
def test_sensors_that_drift_have_limits(serve, name, sensors):
    (answer,) = serve("water_history", f"water_{name}")
    assert sorted(name for event in long_events(answer) for name in event["suspects"]) == sensors


def test_faults_after_a_lasting_shift_are_events_of_their_own(serve):
    (answer,) = serve("water_history", "water_sensor_replaced")
    faults = [event for event in long_events(answer) if "Redox" in event["suspects"]]
    assert len(faults) == 8
    assert all("pH" in event["suspects"] for event in faults)
    assert "Leit +2" in " ".join(answer["notes"])


def test_a_stray_date_is_set_aside_and_named(serve):
    stray, fault = serve("water_history", "water_future_stamp", "water_fault")
    assert (stray["unjudged"], fault["unjudged"]) == (1, 0)
    assert "2061-08-14 21:20:00" in " ".join(stray["notes"])
    assert_is_the_fault(fault)


@pytest.mark.parametrize(
    ("names", "windows"),
    [
        (["fault"], [46]),
        (["autumn_1", "autumn_2", "autumn_3"], [171, 10, 40]),
        (["before", "after", "fault"], [17, 20, 54]),
        (["lossy"], [65]),
    ],
)
def test_every_row_is_judged_and_the_fault_measured(serve, names, windows):
    answers = serve("water_history", *(f"water_{name}" for name in names))
    assert [answer["windows"] for answer in answers] == windows
    assert_is_the_fault(answers[-1])


@pytest.mark.parametrize("name", ["long", "deadband", "slow_sensor"])
def test_the_attack_is_found_however_it_is_logged(serve, name):
    (answer,) = serve(f"{name}_history", f"{name}_readings", hold=name == "deadband")
    (event,) = long_events(answer)
    assert {name[-3:] for name in event["suspects"]} == {"n03", "n09"}
    assert event["start"] < "2025-03-17T12:00" and event["end"] > "2025-03-17T13:55"
    assert answer["windows"] == 284


@pytest.mark.parametrize(
    "files", [("plant_history", "plant_split_rows"), ("autumn_history", "autumn_sorted_readings")]
)
def test_split_rows_and_a_sorted_autumn_hour_are_as_the_control(serve, files):
    def gist(answer):
        return [(event["windows"], event["suspects"]) for event in answer["events"]]

    assert gist(*serve(*files)) == gist(*serve("plant_history", "plant_readings"))
