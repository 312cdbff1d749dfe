"""Samples from structural equations of any form."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segre._core.arguments import RandomState, as_generator, as_integer
from segre._core.arrays import as_real, first_entry, frozen
from segre._core.errors import InputError
from segre._core.runtime import require_memory
from segre._core.wording import suggestion
from segre.graphs import DAG

_NOISE, _RNG, _COUNT = _SUPPLIED = "noise", "rng", "n_samples"


def simulate(
    equations: Mapping[str, Callable[..., ArrayLike] | ArrayLike],
    n_samples: int,
    rng: RandomState = None,
) -> dict[str, NDArray[Any]]:
    """Draw from recursive equations, each a function of whole columns.

    A function's parameters name its parents. It may also ask for ``noise``, a standard normal
    column of its own, or for ``rng`` and ``n_samples`` to draw its own. A number or a column in
    place of a function sets the variable, which is an intervention. Each variable has its own
    random stream, so with one seed the others' noise stays the same, as in a counterfactual.

    Returns
    -------
    A column for each variable, which the fits and ``pandas.DataFrame`` accept.

    Examples
    --------
    >>> equations = {"x": lambda noise: noise, "y": lambda x, noise: x**2 + noise / 10}
    >>> round(float(simulate(equations | {"x": 3}, 1000, rng=0)["y"].mean()), 1)
    9.0
    """
    if not isinstance(equations, Mapping):
        remedy = "give a dict such as {'y': lambda x, noise: x + noise}"
        raise InputError(f"equations has type {type(equations).__name__}; {remedy}")
    n_samples = as_integer(n_samples, "n_samples", low=0)
    require_memory(
        8 * n_samples * (len(equations) + 2), f"drawing {n_samples} samples", "draw fewer"
    )
    needs = {name: _parameters(name, equations) for name in equations}
    edges = [(p, name) for name in equations for p in needs[name] if p in equations]
    order = DAG(edges, nodes=list(equations)).topological_order()
    seeds = as_generator(rng).integers(2**63, size=len(equations))
    streams = dict(zip(equations, map(np.random.default_rng, seeds), strict=True))
    columns: dict[str, NDArray[Any]] = {}
    for name in map(str, order):
        known: dict[str, Any] = {_RNG: streams[name], _COUNT: n_samples, **columns}
        if _NOISE in needs[name]:
            known[_NOISE] = streams[name].standard_normal(n_samples)
        equation = equations[name]
        value = equation(**{p: known[p] for p in needs[name]}) if callable(equation) else equation
        # Read-only, so that one equation cannot change the column that another will read.
        columns[name] = frozen(_as_column(value, name, n_samples))
    return {name: columns.pop(name).copy() for name in equations}


def _parameters(name: object, equations: Mapping[Any, Any]) -> list[str]:
    if not isinstance(name, str) or name in _SUPPLIED:
        raise InputError(f"equations has the key {name!r}; give a string other than {_SUPPLIED}")
    if not callable(equation := equations[name]):
        return []
    remedy = "write it as a lambda whose parameters name its parents"
    try:
        parameters = inspect.signature(equation).parameters.values()
    except ValueError:
        raise InputError(f"the equation of {name!r} has no signature; {remedy}") from None
    needed = []
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"the equation of {name!r} has the unnamed {parameter}; {remedy}")
        if parameter.name in equations or parameter.name in _SUPPLIED:
            needed.append(parameter.name)
        elif parameter.default is parameter.empty:
            hint = suggestion(parameter.name, [*equations, *_SUPPLIED])
            raise InputError(
                f"the equation of {name!r} takes the unknown {parameter.name!r}; {hint}"
            )
    return needed


def _as_column(value: Any, name: str, n_samples: int) -> NDArray[Any]:
    what = f"the value of {name!r}"
    column = as_real(value, what)
    if column.shape not in ((), (n_samples,)):
        raise InputError(f"{what} has shape {column.shape}; give a number or {n_samples} of them")
    if (wrong := ~np.isfinite(column)).any():
        raise InputError(f"{first_entry(column, wrong, what)}; keep its equation finite")
    return np.full(n_samples, column)
