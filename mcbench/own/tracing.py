"""Find out whether a user's JAX function can run in a kernel, and which kernels it can share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import jax
from jax import export

from mcbench.errors import InputError
from mcbench.own.fingerprint import digest_of


@dataclass(frozen=True)
class Traced:
    """This holds a user's JAX function. Two that trace to the same program are equal.

    They then share their kernels, so that a loop over seeds or strengths compiles once.
    """

    call: Callable = field(compare=False)
    program: Hashable


def traced(call: Callable, *examples: tuple) -> Traced | None:
    """Trace a user's function on each tuple of arguments, whose arrays may be mere shapes.

    Return None if it must run on the host. That holds also for one that calls back to Python, since
    JAX can deadlock where kernels in several threads do so.
    """

    def each_answer(*examples: tuple) -> list:
        """Call the function on each example, and return all the arrays that it answers with."""
        return jax.tree.leaves([call(*arguments) for arguments in examples])

    try:
        with jax.enable_x64(False):
            # An exported program holds all its constants, and lowering drops its source lines.
            whole = export.export(jax.jit(each_answer))(*examples)
            return Traced(call, digest_of(jax.jit(whole.call).lower(*examples).as_text()))
    except (InputError, NotImplementedError):  # it cannot be traced, or it calls back
        return None
    except ValueError:  # it calls compiled code that no program's text shows
        return Traced(call, program=call)
