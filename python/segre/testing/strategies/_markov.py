"""Hypothesis strategies for Markov models on trees."""

import numpy as np
from hypothesis import strategies as st

from segre._core.arrays import Floats
from segre.discrete import MarkovModel
from segre.graphs import Tree
from segre.testing.strategies._arguments import Count, built, drawn_count, drawn_instance
from segre.testing.strategies._tensors import tensors
from segre.testing.strategies._trees import trees


@st.composite
def stochastic_matrices(
    draw: st.DrawFn,
    n_rows: Count = 4,
    n_columns: Count | None = None,
    *,
    well_conditioned: bool = False,
) -> Floats:
    """Matrices whose rows sum to 1, square by default. They may be singular and have zeros.

    A `well_conditioned` one is positive, with from 0.6 to 0.9 on its diagonal: if it is square,
    its inverse has row sums of at most 5 in absolute value. Examples shrink towards equal entries
    off the diagonal.
    """
    height = drawn_count(draw, n_rows, "n_rows")
    width = height if n_columns is None else drawn_count(draw, n_columns, "n_columns")
    entries = st.integers(1, 20) if well_conditioned else st.integers(0, 20)
    weights = draw(tensors((height, width), elements=entries.map(float)))
    weights[~weights.any(axis=1)] = 1
    if well_conditioned and width > 1:
        diagonal = np.arange(height), np.arange(height) % width
        stay = 0.6 + 0.3 * weights[diagonal] / 20
        weights[diagonal] = 0
        weights[diagonal] = weights.sum(axis=1) * stay / (1 - stay)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@st.composite
def markov_models(
    draw: st.DrawFn,
    tree: Tree | st.SearchStrategy[Tree] | None = None,
    *,
    n_states: Count = 4,
    n_classes: Count = 1,
    well_conditioned: bool = False,
) -> MarkovModel:
    """Models on `tree`, by default one of `trees` with up to five leaves.

    A strategy for `n_states` is drawn from for each node. If `well_conditioned`, so are the
    matrices, and the root's probabilities and the classes' weights are within a factor of 3.
    Examples shrink towards small, symmetric models.
    """
    chosen = drawn_instance(draw, trees(max_leaves=5) if tree is None else tree, "tree", Tree)
    sizes = [drawn_count(draw, n_states, "n_states") for _ in chosen.parents]
    shapes = [(sizes[up], size) for up, size in zip(chosen.parents[1:], sizes[1:], strict=True)]

    def distribution(size: int) -> Floats:
        if not well_conditioned:
            return np.asarray(draw(stochastic_matrices(1, size))[0])
        weights = draw(tensors((size,), elements=st.integers(10, 30).map(float)))
        return np.asarray(weights / weights.sum())

    def one_class() -> MarkovModel:
        matrices = (stochastic_matrices(*s, well_conditioned=well_conditioned) for s in shapes)
        return built(
            draw, MarkovModel, chosen, [draw(matrix) for matrix in matrices], distribution(sizes[0])
        )

    classes = [one_class() for _ in range(drawn_count(draw, n_classes, "n_classes"))]
    if len(classes) == 1:
        return classes[0]
    return built(draw, MarkovModel.mixture, classes, distribution(len(classes)))
