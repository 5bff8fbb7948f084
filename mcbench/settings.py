"""Declare a setting once. Its help, its key or option and its Python keyword follow from that.

`--help` reads the declarations, so neither this file nor a module that declares settings may
import JAX or pandas as it loads.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum
from functools import cache
from typing import Any, ParamSpec, TypeVar

from mcbench.errors import InputError, public, require_between

P = ParamSpec("P")
Settings = TypeVar("Settings")
Result = TypeVar("Result")

DEVICES = ("auto", "cpu", "gpu")
REQUIRED: Any = MISSING  # the default of a setting that must be given


class Unstated(Enum):
    AS_DEFAULT = "as the default"


@dataclass(frozen=True)
class Option:
    """How a setting is typed as an `--option`, where its annotation does not say it all."""

    metavar: str = ""  # FILE in `--graph FILE`; by default the help shows the default there
    positional: bool = False
    several: bool = False  # takes one value or more, and a repeated option adds to them
    parse: Callable[[Any], Any] | None = None  # gets the text, or the list of texts if `several`
    alone: Any = None  # the value of the option when no text follows it
    opposite: str = ""  # the flag that sets a bool to False


@dataclass(frozen=True)
class Setting:
    name: str  # the keyword in Python
    key: str  # on the command line
    default: Any  # `REQUIRED` where a value must be given
    help: str
    heading: str
    annotation: str
    is_path: bool
    frozen: Any  # the value that leaves no trace in a point's name; it never changes
    option: Option


def setting(
    default: Any,
    help: str,
    *,
    heading: str = "",
    key: str | None = None,
    is_path: bool = False,
    frozen: Any = Unstated.AS_DEFAULT,
    option: Option | None = None,
) -> Any:
    """A field of a settings dataclass. State `frozen` before you change a default.

    In the help, a heading holds for the fields that follow it, up to the next heading.
    """
    frozen = default if frozen is Unstated.AS_DEFAULT else frozen
    details = {"default": default, "help": help, "heading": heading, "is_path": is_path}
    metadata = {"setting": details | {"key": key, "frozen": frozen, "option": option or Option()}}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def declared(settings: Any) -> list[Setting]:
    """The settings of a dataclass or of one of its instances, in their order."""
    return list(_declared_in(settings if isinstance(settings, type) else type(settings)))


@cache
def _declared_in(cls: Any) -> list[Setting]:
    found, heading = [], ""
    for one in fields(cls):
        if details := one.metadata.get("setting"):
            heading = details["heading"] or heading
            details = details | {"key": details["key"] or one.name, "heading": heading}
            annotation = one.type if isinstance(one.type, str) else _spelled(one.type)
            found.append(Setting(name=one.name, annotation=annotation, **details))
    return found


def _spelled(annotation: Any) -> str:
    return inspect.formatannotation(annotation).replace("collections.abc.", "")


def described(settings: Iterable[Setting]) -> str:
    """For a docstring."""
    lines = (f"{one.name}: {one.help}" for one in settings)
    return "\n".join(textwrap.fill(line, 96, subsequent_indent="    ") for line in lines)


def command(
    settings: Callable[P, Settings], study: Callable[[Settings], Result]
) -> Callable[P, Result]:
    """`study`, called with the fields of its settings, and documented by them."""
    signature = inspect.signature(settings)

    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        return study(settings(*args, **kwargs))

    call.__doc__ = f"{inspect.getdoc(settings)}\n\n{described(declared(settings))}"
    returns = inspect.signature(study).return_annotation
    call.__dict__["__signature__"] = signature.replace(return_annotation=returns)
    return public(call)


def distinct(what: str, values: Any) -> list:
    """One value or several, as a list without repeats."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    found: list = []
    for value in values if several else [values]:
        if value not in found:
            found.append(value)
    if not found:
        raise InputError(f"{what} is empty; give at least one value.")
    return found


def false_alarm_rates(pfa: Any) -> list[float]:
    return [require_between("pfa", value, 0, 1) for value in distinct("pfa", pfa)]
