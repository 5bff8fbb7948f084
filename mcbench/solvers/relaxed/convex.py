"""State and solve the thesis's convex problems in cvxpy.

Each is built once in a worker and then re-solved.
"""

import warnings
from functools import lru_cache

import cvxpy as cp
import numpy as np
from scipy import sparse

from mcbench.solvers.relaxed.relaxation import Relaxation

SOLVE_SECONDS = 60.0
DINKELBACH_TOLERANCE = 1e-4
DINKELBACH_STEPS = 30


class SolveFailed(Exception):
    """The solver ended with neither an answer nor a proof that there is none."""

    pass


def each_size(relaxation: Relaxation, exact_size: bool, weights: np.ndarray) -> np.ndarray:
    """Solve the relaxation for each size k, and return the solutions as [nodes, sizes].

    With `exact_size` it asks for Σx = k, and otherwise, as published, for Σx ≤ k.
    """
    problem, x, gain, size = _linear(relaxation, exact_size)
    gain.value = weights / (np.abs(weights).max() or 1)
    solutions = np.zeros((len(weights), relaxation.constraint.max_nodes), np.float32)
    for row in np.flatnonzero(relaxation.possible | (not exact_size)):
        size.value = row + 1
        if _solve(problem):
            solutions[:, row] = x.value
    return solutions


def dinkelbach(relaxation: Relaxation, start: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Solve the relaxation for a constant offset by Dinkelbach's method; return x as [nodes, 1].

    This is the thesis's Algorithm 1, on its lifted problem (5.19). It begins at the feasible set
    `start`.
    """
    problem, x, lifted, gain, (row, column) = _lifted(relaxation)
    sums = sums / (np.abs(sums).max() or 1)
    diagonal = row == column
    squares = sums[row] * sums[column] * (2 - diagonal)  # squares · lifted = sᵀXs
    ratio = sums[start].sum() ** 2 / len(start)
    solution = np.isin(np.arange(len(sums)), start).astype(float)
    for _ in range(DINKELBACH_STEPS):
        gain.value = squares - ratio * diagonal
        _solve(problem)
        if x.value.sum() > 1e-6:  # at the best ratio, x = 0 is optimal too
            solution = x.value
        if problem.value < DINKELBACH_TOLERANCE:
            return solution.astype(np.float32)[:, None]
        ratio = squares @ lifted.value / x.value.sum()
    raise SolveFailed(f"Dinkelbach's method did not converge in {DINKELBACH_STEPS} steps")


def _solve(problem: cp.Problem) -> bool:
    """Solve a problem in place, and tell whether it is feasible."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the status says the same
            problem.solve(solver=cp.CLARABEL, enforce_dpp=True, time_limit=SOLVE_SECONDS)
    except cp.SolverError as error:
        raise SolveFailed(str(error)) from error
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.INFEASIBLE):
        raise SolveFailed(f"the solver ended as {problem.status}")
    return problem.status != cp.INFEASIBLE


def _graph_constraints(relaxation: Relaxation, x: cp.Expression) -> list[cp.Constraint]:
    """Return the relaxed limits on the degree and the edges of x."""
    constraints = []
    if relaxation.constraint.max_degree is not None:
        constraints.append(relaxation.graph.degrees @ x <= relaxation.constraint.max_degree)
    if relaxation.budget is not None and len(relaxation.graph.edges):
        edges = relaxation.incidence @ x
        if relaxation.form == "hinge":
            constraints.append(cp.sum(cp.pos(edges - 1)) <= relaxation.budget)
        elif relaxation.form == "lovasz":
            constraints.append(cp.norm1(edges) <= relaxation.budget)
        else:
            constraints.append(cp.SOC(cp.Constant(np.sqrt(relaxation.budget)), edges))
    return constraints


@lru_cache(maxsize=4)
def _linear(relaxation: Relaxation, exact_size: bool) -> tuple:
    """Build the cvxpy problem that relaxes the search for the heaviest set of one size.

    Return it with x, and the parameters for gain and size.
    """
    nodes = relaxation.graph.nodes
    x, gain, size = cp.Variable(nodes, bounds=[0, 1]), cp.Parameter(nodes), cp.Parameter()
    total = cp.sum(x) == size if exact_size else cp.sum(x) <= size
    problem = cp.Problem(cp.Maximize(gain @ x), [total, *_graph_constraints(relaxation, x)])
    return problem, x, gain, size


@lru_cache(maxsize=4)
def _lifted(relaxation: Relaxation) -> tuple:
    """Build the cvxpy problem of the lifted relaxation, in which a matrix X stands for xxᵀ.

    Return it with x, X, the gain, and the places of X's entries. X is held as its upper triangle:
    cvxpy re-solves much faster with a vector parameter. The thesis's Tr(ZX) ≥ 0 is left out, since
    every optimum meets it.
    """
    nodes, largest = relaxation.graph.nodes, relaxation.constraint.max_nodes
    row, column = np.triu_indices(nodes)
    entry, off = np.arange(len(row)), row != column
    lifted, gain = cp.Variable(len(row), nonneg=True), cp.Parameter(len(row))
    x = lifted[~off]
    places = np.concatenate([row, column[off]]), np.concatenate([entry, entry[off]])
    row_sums = sparse.csr_array((np.ones(len(places[0])), places)) @ lifted
    constraints = [
        lifted <= 1,
        cp.sum(x) <= largest,
        row_sums <= largest,
        cp.SOC(cp.sum(x), cp.multiply(np.sqrt(1 + off), lifted)),
        *_graph_constraints(relaxation, x),
    ]
    return cp.Problem(cp.Maximize(gain @ lifted), constraints), x, lifted, gain, (row, column)
