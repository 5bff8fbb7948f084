"""Declare a setting once. Its help, its key or option and its Python keyword follow from that.

`--help` reads the declarations, so neither this file nor a module that declares settings may
import JAX or pandas as it loads.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Sequence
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
    """Marks an argument that was not given, where None would be a value."""

    AS_DEFAULT = "as the default"


@dataclass(frozen=True)
class Option:
    """Says how a setting is typed as an `--option`, where its annotation does not say it all."""

    metavar: str = ""  # FILE in `--graph FILE`; by default the help shows the default there
    positional: bool = False
    several: bool = False  # takes one value or more, and a repeated option adds to them
    parse: Callable[[Any], Any] | None = None  # gets the text, or the list of texts if `several`
    alone: Any = None  # the value of the option when no text follows it
    opposite: str = ""  # the flag that sets a bool to False


@dataclass(frozen=True)
class Setting:
    """Describes one declared setting, for the help, the command line and a point's name."""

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
    """Declare a setting, and return the field of a dataclass that holds it.

    In the help, a heading holds for the fields that follow it, up to the next heading. State
    `frozen` before you change a default, so that stored points keep their names.
    """
    frozen = default if frozen is Unstated.AS_DEFAULT else frozen
    details = {"default": default, "help": help, "heading": heading, "is_path": is_path}
    metadata = {"setting": details | {"key": key, "frozen": frozen, "option": option or Option()}}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def declared(settings: Any) -> list[Setting]:
    """Return the settings of a dataclass, or of one of its instances, in their order."""
    return list(_declared_in(settings if isinstance(settings, type) else type(settings)))


@cache
def _declared_in(cls: Any) -> list[Setting]:
    """Collect the settings among the fields of a dataclass."""
    settings, heading = [], ""
    for member in fields(cls):
        if details := member.metadata.get("setting"):
            heading = details["heading"] or heading
            details = details | {"key": details["key"] or member.name, "heading": heading}
            annotation = _spelled(member.type)
            settings.append(Setting(name=member.name, annotation=annotation, **details))
    return settings


def _spelled(annotation: Any) -> str:
    """Return an annotation as the text that a reader would type."""
    if isinstance(annotation, str):
        return annotation
    return inspect.formatannotation(annotation).replace("collections.abc.", "")


def described(settings: Iterable[Setting]) -> str:
    """Return the name and the help of each setting, as lines for a docstring."""
    lines = (f"{entry.name}: {entry.help}" for entry in settings)
    return "\n".join(textwrap.fill(line, 92, subsequent_indent="    ") for line in lines)


def command(
    settings: Callable[P, Settings],
    study: Callable[[Settings], Result],
    *,
    name: str = "",
    first: Sequence[str] = (),
) -> Callable[P, Result]:
    """Return a public function that takes the fields of `settings` and calls `study` with them.

    Its docstring is that of `settings`, followed by each setting's help. The keyword-only settings
    in `first` lead both that list and the signature. `name` is the one that `help` shows.
    """
    signature = inspect.signature(settings)

    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        """Build the settings from the arguments, and return what the study makes of them."""
        return study(settings(*args, **kwargs))

    def place(named: Setting | inspect.Parameter) -> int:
        """Return the key that sorts the settings in `first` ahead of all others."""
        return first.index(named.name) if named.name in first else len(first)

    call.__name__ = call.__qualname__ = name or study.__name__
    listing = textwrap.indent(described(sorted(declared(settings), key=place)), "    ")
    call.__doc__ = f"{inspect.getdoc(settings)}\n\nSettings:\n{listing}"
    call.__dict__["__signature__"] = signature.replace(
        parameters=sorted(signature.parameters.values(), key=place),
        return_annotation=inspect.signature(study).return_annotation,
    )
    return public(call)


def distinct(what: str, values: Any) -> list:
    """Return one value or several as a list without repeats. `what` names them in an error."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    unique: list = []
    for value in values if several else [values]:
        if value not in unique:
            unique.append(value)
    if not unique:
        raise InputError(f"{what} is empty; give at least one value.")
    return unique


def false_alarm_rates(pfa: Any) -> list[float]:
    """Check one false-alarm rate or several, and return them as a list."""
    return [require_between("pfa", value, 0, 1) for value in distinct("pfa", pfa)]
