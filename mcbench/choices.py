"""Settings that pick an object from a registry, such as the attack, and bring its settings along.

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
    def __init__(self, kind: str, *classes: type[T]) -> None:
        self.kind = kind
        self.classes: dict[str, type[T]] = {vars(cls)["name"]: cls for cls in classes}

    @property
    def help(self) -> str:
        """What each choice is."""
        lines = (inspect.getdoc(cls) or "" for cls in self.classes.values())
        summaries = (line.partition("\n")[0].rstrip(".") for line in lines)
        pairs = zip(self.classes, summaries, strict=True)
        return "\n".join(f"{name}: {text[0].lower()}{text[1:]}" for name, text in pairs)

    @property
    def owners(self) -> dict[str, list[str]]:
        """For each setting, the choices that have it."""
        found: dict[str, list[str]] = {}
        for name, cls in self.classes.items():
            for one in declared(cls):
                found.setdefault(one.name, []).append(name)
        return found

    def settings(self, heading: str, grouped: bool = True) -> Any:
        """A base class for a command's settings, with a field for each setting of any choice.

        A field that is None takes the choice's own default. `grouped` gives keys such as
        `noise.dof`.
        """
        fields = []
        for name, owners in self.owners.items():
            one = next(one for one in declared(self.classes[owners[0]]) if one.name == name)
            shared = len(owners) == len(self.classes)
            text = one.help if shared else f"for {', '.join(owners)}: {one.help}"
            if one.default is not None and not shared:
                text += f"; {one.default} by default"
            key = f"{self.kind}.{name}" if grouped else name
            default = one.default if shared else None
            field = setting(default, text, heading=heading, key=key, is_path=one.is_path)
            annotation = one.annotation.removesuffix(" | None") + " | None"
            fields.append((name, one.annotation if shared else annotation, field))
        return make_dataclass(f"{self.kind.title()}Settings", fields, kw_only=True)

    def build(self, name: Any, values: Mapping[str, Any]) -> T:
        """The choice with those of the values that are its settings. Another's are refused."""
        require_choice(self.kind, name, self.classes)
        given = {key: values[key] for key in self.owners if values.get(key) is not None}
        for key, value in given.items():
            if name not in self.owners[key]:
                owners = " or ".join(self.owners[key])
                raise InputError(f"{key}={value} needs {self.kind}={owners}.")
        return self.classes[name](**given)
