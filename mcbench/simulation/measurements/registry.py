"""This registry holds the built-in measurements, by name."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from mcbench.choices import Registry
from mcbench.errors import InputError
from mcbench.own.finding import is_own
from mcbench.own.function import OwnFunction
from mcbench.simulation.measurements.dc import Dc
from mcbench.simulation.measurements.direct import DirectMeasurement
from mcbench.simulation.measurements.matrix import GivenMatrix
from mcbench.simulation.measurements.measurement import Measurement
from mcbench.simulation.measurements.own import OwnMeasurement

MEASUREMENTS: Registry[Measurement] = Registry("measurement", DirectMeasurement, Dc)


def chosen_measurement(
    given: Any, values: Mapping[str, Any], params: Mapping[str, Any], offered: Collection[str]
) -> Measurement:
    """Return the measurement that a name, a matrix, a matrix's file or a function stands for.

    `values` hold the built-in measurements' settings, and the others are for a user's function.
    """
    if given is None or (isinstance(given, str) and given.isidentifier()):  # a file has a suffix
        return MEASUREMENTS.build(given, values)
    for name, owners in MEASUREMENTS.owners.items():
        if values.get(name) is not None:
            raise InputError(f"{name}={values[name]} needs measurement={' or '.join(owners)}.")
    is_table = isinstance(given, str) and os.path.isfile(given) and not given.endswith(".py")  # noqa: PTH113
    if is_table or not is_own(given):
        return GivenMatrix(source=given)
    function = OwnFunction(given, params, offered, leading=2)
    if function.name in MEASUREMENTS.classes:
        function.name = f"own {function.name}"
    return OwnMeasurement(function=function)
