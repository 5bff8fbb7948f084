"""A fingerprint reaches every value of objects that refer to each other, and does so quickly."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from mcbench.own.fingerprint import snapshot


class Sensor:
    def __init__(self):
        self.gain, self.neighbours, self.next = 1.0, [], None


def clique(kind):
    sensors = [kind() for _ in range(40)]
    for sensor in sensors:
        sensor.neighbours = [other for other in sensors if other is not sensor]
    return sensors


def chain(kind):
    sensors = [kind() for _ in range(1500)]
    for sensor, following in pairwise(sensors):
        sensor.next = following
    return sensors


def snapshot_from(first):
    return snapshot(lambda z: first.gain * z, {}, ()).tokens


@pytest.mark.parametrize("kind", [Sensor, lambda: SimpleNamespace(gain=1.0)])
@pytest.mark.parametrize("network", [clique, chain])
def test_a_change_anywhere_in_a_network_of_objects_shows(network, kind):
    unchanged = snapshot_from(network(kind)[0])
    assert snapshot_from(network(kind)[0]) == unchanged
    for place in (1, 33, -1):
        sensors = network(kind)
        sensors[place].gain = 2.0
        assert snapshot_from(sensors[0]) != unchanged


def test_a_moved_link_shows():
    sensors = clique(Sensor)
    before = snapshot_from(sensors[0])
    sensors[-1].neighbours[3] = sensors[7]
    assert snapshot_from(sensors[0]) != before


def test_a_value_that_is_held_twice_counts_as_two_equal_ones():
    shared, equal = [1.0], [1.0]
    for _ in range(10):
        shared, equal = [shared, shared], [equal, list(equal)]
    holders = [SimpleNamespace(gain=gain) for gain in (shared, equal)]
    assert snapshot_from(holders[0]) == snapshot_from(holders[1])
