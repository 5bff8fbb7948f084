"""A monitor's file: NumPy arrays, and a JSON text that says how they fit together.

Nothing in it is pickled, and only the classes listed here are ever built from it.
"""

import json
import os
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.writing import replacing, writing
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.behaviour import Behaviour, BehaviourMemory, Residuals
from mcbench.monitoring.graph_monitor.clock import Clock, instants
from mcbench.monitoring.graph_monitor.cycles import Cycle
from mcbench.monitoring.graph_monitor.model import Layout, Model
from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.predictor import LastFrame, Predictor
from mcbench.monitoring.graph_monitor.promises import Promises
from mcbench.monitoring.graph_monitor.relations import Group, Relations
from mcbench.monitoring.graph_monitor.rounding import Rounding
from mcbench.monitoring.graph_monitor.sensors import SensorMemory, Sensors
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.monitoring.graph_monitor.simulated_null import SimulatedNull
from mcbench.monitoring.graph_monitor.stream import Progress
from mcbench.monitoring.graph_monitor.views import Views

FORMAT = "mcbench monitor"
# The names and fields of these classes are the format, and so are the constants that turn them
# into scores. A change to any needs a new version, and a migration from the older ones.
VERSION = 1
_CLASSES = {
    cls.__name__: cls
    for cls in (
        *(Model, Settings, Layout, Clock, Network, Graph, Sensors, Promises),
        *(Behaviour, Predictor, Relations, Group, Cycle, Views, NormalScores, SimulatedNull),
        *(Progress, SensorMemory, Rounding, BehaviourMemory, LastFrame, Residuals),
    )
}
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile)

FilePath = str | os.PathLike[str]


def require_replaceable(path: FilePath) -> Path:
    """Only a monitor's file is ever written over."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser fails on "~plant"
    if file.exists():
        try:
            with np.load(file) as arrays:
                ours = arrays["format"].item() == FORMAT
        except _DAMAGE:
            ours = False
        if not ours:
            raise InputError(f"{file} is there already, and is no monitor. Choose another name.")
    return file


def save(path: FilePath, contents: dict[str, Any]) -> None:
    file = require_replaceable(path)
    arrays: dict[str, Any] = {"format": np.array(FORMAT), "version": np.array(VERSION)}
    text = json.dumps({name: _packed(value, name, arrays) for name, value in contents.items()})
    arrays["contents"] = np.frombuffer(text.encode(), np.uint8)
    with writing(file), replacing(file.resolve()) as stream:
        np.savez(stream, **arrays)


def load(path: FilePath) -> dict[str, Any]:
    file = Path(os.path.expanduser(path))  # noqa: PTH111
    if not file.is_file():
        raise InputError(f"There is no file {file}. Write a monitor with `mcbench detect --save`.")
    try:
        with np.load(file, allow_pickle=False) as arrays:
            if arrays["format"].item() != FORMAT:
                raise KeyError("format")
            if (version := arrays["version"].item()) == VERSION:
                contents = json.loads(arrays["contents"].tobytes())
                return {name: _unpacked(value, arrays) for name, value in contents.items()}
    except PermissionError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except _DAMAGE:
        raise InputError(
            f"{file} is no monitor's file, or is damaged. Write one with `mcbench detect --save`."
        ) from None
    raise InputError(
        f"{file} has format version {version}, and this mcbench reads {VERSION}. Upgrade mcbench."
    )


def _packed(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """The value as JSON. Each array in it moves to `arrays`, under the path that leads to it."""

    def each(items: Any) -> dict[str, Any]:
        return {str(key): _packed(part, f"{path}.{key}", arrays) for key, part in items}

    if _CLASSES.get(type(value).__name__) is type(value):
        parts = each((one.name, getattr(value, one.name)) for one in fields(value))
        return {"is": type(value).__name__, "of": parts}
    if isinstance(value, pd.Index):
        parts = each([("values", instants(value)), ("utc", getattr(value, "tz", None) is not None)])
        return {"is": "times", "of": parts}
    if sparse.issparse(value):
        parts = each((key, getattr(value, key)) for key in ("data", "indices", "indptr", "shape"))
        return {"is": "sparse", "of": parts}
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"is": "array", "of": path}
    if isinstance(value, dict):
        return {"is": "dict", "of": each(value.items())}
    if isinstance(value, list | tuple | range):
        items = list(each(enumerate(value)).values())
        return {"is": "tuple", "of": items} if isinstance(value, tuple) else items
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _unpacked(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    kind, held = value["is"], value["of"]
    if kind == "array":
        return arrays[held]
    if kind == "tuple":
        return tuple(_unpacked(held, arrays))
    parts = {key: _unpacked(part, arrays) for key, part in held.items()}
    if kind == "times":
        values = parts["values"]
        return pd.DatetimeIndex(values, tz="UTC") if parts["utc"] else pd.Index(values)
    if kind == "sparse":
        matrix = sparse.csr_array(
            (parts["data"], parts["indices"], parts["indptr"]), parts["shape"]
        )
        matrix.check_format()
        return matrix
    return parts if kind == "dict" else _CLASSES[kind](**parts)
