"""Hypothesis strategies for Boltzmann machines."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre._core.arrays import Floats
from segre.boltzmann import RBM, Ising
from segre.testing.strategies._arguments import Number, between, built, drawn, drawn_number
from segre.testing.strategies._moments import EIGHTHS
from segre.testing.strategies._tensors import tensors

_SPINS = st.sampled_from([(0, 1), (-1, 1)])


@st.composite
def rbms(
    draw: st.DrawFn,
    *,
    min_visible: int = 1,
    max_visible: int = 6,
    min_hidden: int = 1,
    max_hidden: int = 6,
    scale: Number = 1.0,
) -> RBM:
    """Machines whose parameters are `scale` times eighths from -2 to 2.

    A strategy for `scale` is drawn for the weights and for each bias in turn. Examples shrink
    towards few units and zeros.
    """
    n = draw(between(min_visible, max_visible, "visible", least=0))
    m = draw(between(min_hidden, max_hidden, "hidden", least=0))
    return built(draw, RBM, *(_parameters(draw, shape, scale) for shape in [(n, m), (n,), (m,)]))


@st.composite
def ising_models(
    draw: st.DrawFn,
    *,
    min_spins: int = 1,
    max_spins: int = 8,
    scale: Number = 1.0,
    spins: tuple[int, int] | st.SearchStrategy[tuple[int, int]] = _SPINS,
) -> Ising:
    """Ising models with parameters as for `rbms`. They shrink towards spins of 0 and 1."""
    n = draw(between(min_spins, max_spins, "spins", least=0))
    upper = np.zeros((n, n))
    upper[np.triu_indices(n, 1)] = _parameters(draw, (n * (n - 1) // 2,), scale)
    values: tuple[int, int] = drawn(draw, spins)
    if not any(np.array_equal(values, allowed) for allowed in [(0, 1), (-1, 1)]):
        raise InvalidArgument(f"spins is {values!r}; give (0, 1) or (-1, 1)")
    return built(draw, Ising, upper + upper.T, _parameters(draw, (n,), scale), spins=values)


def _parameters(draw: st.DrawFn, shape: tuple[int, ...], scale: Number) -> Floats:
    return draw(tensors(shape, elements=EIGHTHS)) * drawn_number(draw, scale, "scale")
