"""Hypothesis strategies for Boltzmann machines."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from segre._core.arrays import Floats
from segre.boltzmann import RBM, Ising
from segre.testing.strategies._arguments import between

_SPINS = st.sampled_from([(0, 1), (-1, 1)])


@st.composite
def rbms(
    draw: st.DrawFn,
    *,
    min_visible: int = 1,
    max_visible: int = 6,
    min_hidden: int = 1,
    max_hidden: int = 6,
    scale: float | st.SearchStrategy[float] = 1.0,
) -> RBM:
    """Machines whose parameters are `scale` times eighths from -2 to 2.

    A strategy for `scale` is drawn for the weights and for each bias in turn. Examples shrink
    towards few units and zeros.
    """
    n = draw(between(min_visible, max_visible, "visible", least=0))
    m = draw(between(min_hidden, max_hidden, "hidden", least=0))
    return RBM(*(draw(_parameters(shape, scale)) for shape in [(n, m), (n,), (m,)]))


@st.composite
def ising_models(
    draw: st.DrawFn,
    *,
    min_spins: int = 1,
    max_spins: int = 8,
    scale: float | st.SearchStrategy[float] = 1.0,
    spins: tuple[int, int] | st.SearchStrategy[tuple[int, int]] = _SPINS,
) -> Ising:
    """Ising models with parameters as for `rbms`. They shrink towards spins of 0 and 1."""
    n = draw(between(min_spins, max_spins, "spins", least=0))
    upper = np.zeros((n, n))
    upper[np.triu_indices(n, 1)] = draw(_parameters((n * (n - 1) // 2,), scale))
    values = draw(spins) if isinstance(spins, st.SearchStrategy) else spins
    return Ising(upper + upper.T, draw(_parameters((n,), scale)), spins=values)


def _parameters(
    shape: tuple[int, ...], scale: float | st.SearchStrategy[float]
) -> st.SearchStrategy[Floats]:
    eighths = arrays(np.int8, shape, elements=st.integers(-16, 16), fill=st.nothing())
    scales = scale if isinstance(scale, st.SearchStrategy) else st.just(scale)
    return st.builds(lambda entries, size: entries / 8 * size, eighths, scales)
