import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segre
from segre.phylo import MarkovModel, PatternCounts, distances, infer_tree, robinson_foulds
from segre.testing.reference import paralinear
from segre.testing.strategies import state_arrays, trees


@given(st.integers(0, 1000), st.integers(2, 6), st.sampled_from([2, 4, 7]), st.integers(300, 700))
def test_distances_are_those_of_the_definition(simd_level, seed, n_taxa, k, n_sites):
    rng = np.random.default_rng(seed)
    fresh = rng.integers(-1, k, size=(n_taxa, n_sites))
    states = np.where(rng.random(fresh.shape) < 0.2, fresh, rng.integers(k, size=n_sites))
    np.testing.assert_allclose(distances(states, n_states=k), paralinear(states, k), atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*share too few sites")
@given(state_arrays())
def test_any_data_give_a_finite_symmetric_matrix(states):
    if states.shape[1]:
        matrix = distances(states)
        assert np.isfinite(matrix).all()
        assert (matrix >= 0).all()
        np.testing.assert_array_equal(matrix, matrix.T)


@given(trees(min_leaves=4, max_leaves=7), st.integers(0, 1000))
def test_an_exact_tensor_gives_every_split_of_its_tree(tree, seed):
    tensor = MarkovModel.random(tree, diagonal=0.9, rng=seed).tensor()
    found = infer_tree(PatternCounts.from_tensor(tensor, names=tree.leaves), method="paralinear")
    assert tree.splits() <= found.tree.splits()


def test_a_pair_with_no_site_in_common_is_estimated_through_others(evolve):
    states = evolve(5, 400)[1].astype(int)
    states[0, :200] = states[1, 200:] = -1
    with pytest.warns(UserWarning, match="1 of the pairs share too few sites"):
        matrix = distances(states)
    assert 0 < matrix[0, 1] <= min(matrix[0, 2:] + matrix[1, 2:])


def test_a_base_that_never_occurs_is_not_counted(evolve):
    states = evolve(5, 400)[1] % 3
    np.testing.assert_allclose(distances(states), paralinear(states, 3), atol=1e-12)


def test_a_tree_too_large_for_one_matrix_is_grown(evolve):
    truth, states = evolve(2000, 400, change=0.04)
    with segre.threads(1):
        alone = infer_tree(states, method="paralinear").tree
    assert robinson_foulds(alone, truth, normalize=True) < 0.03
    with segre.threads(3):
        assert infer_tree(states, method="paralinear").tree == alone
