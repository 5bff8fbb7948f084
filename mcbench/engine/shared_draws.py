"""Let several versions of a pass, such as one for each strength, draw their noise only once.

The versions differ only in some of their arrays. The pass is traced and cut in two: the steps that
depend on the trials but on none of those arrays, and the rest. So no source or detector needs to
know that its noise is shared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun

from mcbench.engine.random import Trials
from mcbench.ops.arrays import pytree, static


def differing_arrays(versions: Sequence[Any]) -> tuple[bool, ...]:
    """Return, for each array of some like pytrees, whether it differs between them."""
    return tuple(
        not all(array is first or np.array_equal(array, first) for array in others)
        for first, *others in zip(*map(jax.tree.leaves, versions), strict=True)
    )


@dataclass(frozen=True)
class DrawnTrials(Trials):
    """These trials come with the values that `CommonPart` has worked out for them."""

    common: list[Array]


@pytree
class CommonPart:
    """This works out, for a tile of trials, what all versions of a function have in common."""

    function: Any
    differing: tuple[bool, ...] = static()

    def __call__(self, trials: Trials) -> list[Array]:
        """Work out, for one tile, the values that a pass's versions share, such as their noise."""
        cut = _cut(self.function, self.differing, trials)
        return jaxpr_as_fun(cut.common)(*cut.arguments)


@pytree
class OwnPart:
    """This works out the rest of one version, and returns what the whole function would."""

    function: Any
    differing: tuple[bool, ...] = static()

    def __call__(self, trials: DrawnTrials) -> Any:
        """Return the pass's results, starting from the shared values that the trials bring."""
        cut = _cut(self.function, self.differing, trials)
        results = jaxpr_as_fun(cut.own)(*cut.arguments, *trials.common)
        return jax.tree.unflatten(cut.result_structure, results)


class _Cut(NamedTuple):
    """This holds a traced function in two parts: what all versions share, and the rest."""

    common: ClosedJaxpr  # from the arguments to the common values
    own: ClosedJaxpr  # from the arguments and those values to the results
    arguments: list[Array]
    result_structure: Any


def _cut(function: Any, differing: tuple[bool, ...], trials: Trials) -> _Cut:
    """Trace a function of trials, and split it into the part that can be shared and the rest.

    `differing` flags the function's arrays that differ between its versions, such as one for each
    strength. The shared part is the steps that depend on the trials but on none of those arrays.
    """
    given = function, trials.key, trials.ids
    traced, results = jax.make_jaxpr(_on_trials, return_shape=True)(*given)
    whole = traced.jaxpr
    varying = {var for var, differs in zip(whole.invars, differing, strict=False) if differs}
    drawn = {whole.invars[-1]}
    for step in whole.eqns:
        if not varying.isdisjoint(inputs := _variables(step.invars)):
            varying.update(step.outvars)
        elif not drawn.isdisjoint(inputs):
            drawn.update(step.outvars)

    # A step that depends on neither is cheap, and stands in each part that needs it.
    drawn.remove(whole.invars[-1])
    own_steps, needed = _steps_for(whole.outvars, whole.eqns, given=drawn)
    common = [var for step in whole.eqns for var in step.outvars if var in drawn and var in needed]
    common_steps, _ = _steps_for(common, whole.eqns, given=set())
    return _Cut(
        ClosedJaxpr(whole.replace(eqns=common_steps, outvars=common), traced.consts),
        ClosedJaxpr(whole.replace(eqns=own_steps, invars=[*whole.invars, *common]), traced.consts),
        jax.tree.leaves(given),
        jax.tree.structure(results),
    )


def _on_trials(function: Any, key: Array, ids: Array) -> Any:
    """Call a function of trials on those with this key and these ids."""
    return function(Trials(key, ids))


def _steps_for(wanted: Sequence[Any], steps: Sequence[Any], given: set[Var]) -> tuple[list, set]:
    """Return the traced operations that compute `wanted` from `given`, and their variables."""
    kept, needed = [], _variables(wanted)
    for step in reversed(steps):
        if given.isdisjoint(step.outvars) and not needed.isdisjoint(step.outvars):
            kept.append(step)
            needed |= _variables(step.invars)
    return kept[::-1], needed


def _variables(atoms: Sequence[Any]) -> set[Var]:
    """Return the variables among a step's operands, which may also be literal numbers."""
    return {atom for atom in atoms if isinstance(atom, Var)}
