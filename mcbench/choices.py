"""Lets a setting pick an object from a registry, such as the attack, and take its settings too.

Each object is a dataclass. Its settings are its `setting` fields, and the first line of its
docstring is its help.
"""

import inspect
from collections.abc import Mapping
from dataclasses import make_dataclass
from typing import Any, Generic, TypeVar

from mcbench.errors import InputError, require_choice
from mcbench.settings import declared, setting

T = TypeVar("T")


class Registry(Generic[T]):
    """Holds the classes of one kind of choice, such as "attack", by their `name`."""

    def __init__(self, kind: str, *classes: type[T]) -> None:
        """Register the given classes by their names, as the choices of this kind."""
        self.kind = kind
        self.classes: dict[str, type[T]] = {vars(cls)["name"]: cls for cls in classes}

    @property
    def help(self) -> str:
        """Return the help text for this kind of choice, with one line on each choice."""
        lines = (inspect.getdoc(cls) or "" for cls in self.classes.values())
        summaries = (line.partition("\n")[0].rstrip(".") for line in lines)
        pairs = zip(self.classes, summaries, strict=True)
        return "\n".join(f"{name}: {text[0].lower()}{text[1:]}" for name, text in pairs)

    @property
    def owners(self) -> dict[str, list[str]]:
        """Return, for each setting, the names of the choices that have it."""
        owners: dict[str, list[str]] = {}
        for name, cls in self.classes.items():
            for declaration in declared(cls):
                owners.setdefault(declaration.name, []).append(name)
        return owners

    def settings(self, heading: str, grouped: bool = True) -> Any:
        """Return a base class for a command's settings, with a field for each choice's settings.

        A field that is None takes the choice's own default. `grouped` gives keys such as
        `noise.dof`.
        """
        fields = []
        for name, owners in self.owners.items():
            first = {each.name: each for each in declared(self.classes[owners[0]])}[name]
            shared = len(owners) == len(self.classes)
            text = first.help if shared else f"for {', '.join(owners)}: {first.help}"
            if first.default is not None and not shared:
                text += f"; {first.default} by default"
            key = f"{self.kind}.{name}" if grouped else name
            default = first.default if shared else None
            field = setting(default, text, heading=heading, key=key, is_path=first.is_path)
            annotation = first.annotation.removesuffix(" | None") + " | None"
            fields.append((name, first.annotation if shared else annotation, field))
        return make_dataclass(f"{self.kind.title()}Settings", fields, kw_only=True)

    def build(self, name: Any, values: Mapping[str, Any]) -> T:
        """Return the named choice, with its own settings among `values`. Refuse another's."""
        require_choice(self.kind, name, self.classes)
        given = {key: values[key] for key in self.owners if values.get(key) is not None}
        for key, value in given.items():
            if name not in self.owners[key]:
                owners = " or ".join(self.owners[key])
                raise InputError(f"{key}={value} needs {self.kind}={owners}.")
        return self.classes[name](**given)
