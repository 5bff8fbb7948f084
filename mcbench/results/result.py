"""Defines a result: the measures of one detector or estimator, apart from the labels that name it.

Users name the parameters of their own functions, so a label may have any name. One that another
column of a table has too gets the prefix `param_` there.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from mcbench.results.measures import Measures
from mcbench.results.series import Series

M = TypeVar("M", bound=Measures)

PREFIX = "param_"


@dataclass(frozen=True, eq=False)
class Result(Generic[M]):
    """Holds what one detector or estimator achieved at one point, in one case."""

    settings: Mapping[str, Any]  # of the point, with its seed
    name: str  # of the detector or estimator
    params: Mapping[str, Any]  # its options, or the parameters of a user's function
    case: Mapping[str, float]  # where it was measured within the point: a strength, a P_fa
    evaluate: Callable[[], M]  # called only for results that are used
    series: Sequence[Series] = ()  # all that it needs, its own first; none if read from a table
    tabled: Mapping[str, Any] = field(default_factory=dict)  # beside or in place of its settings

    @cached_property
    def measures(self) -> M:
        """Return the result's measures, which are worked out on first use."""
        return self.evaluate()


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Describes the results of a study, for the code that tables, pools and draws them."""

    study: str
    subject: str  # the column of `Result.name`: "detector" or "estimator"
    cases: tuple[str, ...]  # the keys of `Result.case`
    measures: type[Measures]
    built_in: Sequence[str] = ()  # the names of the built-in subjects, in their order
    # These let a user's table be read back: the labels that are known to be settings of a point,
    # those that are options of a subject, and whether users' functions can add settings.
    settings: Collection[str] = ()
    options: Collection[str] = ()
    has_own_settings: bool = False
    usual: Mapping[str, Any] = field(default_factory=dict)  # settings that titles leave out
    following: Collection[str] = ()  # settings that only come with the value of another

    @property
    def columns(self) -> set[str]:
        """Return the columns of the study's table that are neither setting nor parameter."""
        of_result = {"study", "point", "fingerprint", "superseded", self.subject, *self.cases}
        return of_result | set(self.measures.column_names())


def is_hash(key: str) -> bool:
    """Return whether a key of a point's config holds a hash, and so is no label."""
    return key.endswith("_hash") and not key.startswith(PREFIX)


def free_names(names: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Map each name to itself, or to itself behind `param_` as often as it takes to be free."""
    renamed: dict[str, str] = {}
    for name in names:
        free = name
        while free in taken or (free != name and (free in names or free in renamed.values())):
            free = PREFIX + free
        renamed[name] = free
    return renamed


def clear_of(taken: Collection[str], labels: Mapping[str, Any]) -> dict[str, Any]:
    """Return the labels, with `param_` before each of their names that is taken."""
    return dict(zip(free_names(labels, taken).values(), labels.values(), strict=True))


def with_distinct_labels(results: Sequence[Result[M]], schema: Schema) -> list[Result[M]]:
    """Rename users' parameters, alike in all results, until no two columns share a name.

    A parameter that went to the point's function as well, with the same value, is only a setting.
    """
    settings = dict.fromkeys(key for result in results for key in result.settings)
    tabled = {key for result in results for key in result.tabled}
    setting_names = free_names(settings, schema.columns | (tabled - settings.keys()))

    params = dict.fromkeys(key for result in results for key in result.params)
    differing = {
        key: None
        for result in results
        for key, value in result.params.items()
        if key not in result.settings or result.settings[key] != value
    }
    taken = {*schema.columns, *tabled, *setting_names.values()}
    param_names = free_names([key for key in params if key in differing], taken)
    return [
        replace(
            result,
            settings={setting_names[key]: value for key, value in result.settings.items()},
            params={param_names[k]: v for k, v in result.params.items() if k in differing},
        )
        for result in results
    ]
