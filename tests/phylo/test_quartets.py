from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segre import InputError, TooLargeError
from segre.phylo import Alignment, PatternCounts, count_patterns, quartet_scores
from segre.testing.reference import pattern_tensor, svdquartets
from segre.testing.strategies import alignments, state_arrays


def assert_scores(scored, tables):
    expected = [svdquartets(table, scored.rank) for table in tables]
    np.testing.assert_allclose(scored.scores, expected, rtol=1e-9, atol=2e-15)
    np.testing.assert_allclose(scored.sites, [table.sum() for table in tables], rtol=1e-12)


@given(alignment=alignments(max_taxa=6), rank=st.integers(0, 16))
def test_scores_follow_the_definition(alignment, rank, simd_level):
    scored, rows = quartet_scores(alignment, rank=rank), alignment.sequences()
    assert scored.quartets.tolist() == list(map(list, combinations(range(len(rows)), 4)))
    assert_scores(scored, [pattern_tensor(four) for four in combinations(rows, 4)])


@given(alignment=alignments(max_taxa=20), data=st.data())
def test_listed_quartets_under_any_weights(alignment, data, simd_level):
    four = st.permutations(alignment.names).map(lambda names: names[:4])
    quartets = data.draw(st.lists(four, min_size=1, max_size=5))
    counted, rng = count_patterns(alignment), np.random.default_rng(data.draw(st.integers(0, 99)))
    # Whole, heavy and fractional weights take different routes through the kernel.
    choices = data.draw(st.sampled_from([[0, 1, 2], [254, 255], [1, 256, 10**9], [0.1, 3]]))
    weights = rng.choice(choices, len(counted.counts))
    rows = dict(zip(alignment.names, zip(*counted.labels(), strict=True), strict=True))
    tables = [pattern_tensor([rows[name] for name in quartet], weights) for quartet in quartets]
    assert_scores(quartet_scores(counted.with_counts(weights), quartets=quartets), tables)


@given(data=st.data(), n_states=st.sampled_from([2, 3, 5, 7]))
def test_other_numbers_of_states(data, n_states, simd_level):
    states = data.draw(state_arrays(max_taxa=7, max_sites=2000, n_states=n_states))
    scored = quartet_scores(states, n_states=n_states)
    assert scored.rank == n_states * (n_states + 1) // 2
    edges = [np.arange(n_states + 1)] * 4
    assert_scores(scored, [np.histogramdd(states[q].T, edges)[0] for q in scored.quartets])


@pytest.mark.parametrize("missing", [0.02, 0.6])
def test_long_alignments_with_heterozygotes_span_many_segments(missing, evolve, simd_level):
    states, rng = evolve(13, 40_000, change=0.15)[1], np.random.default_rng(1)
    letters = np.where(rng.random(states.shape) < 0.1, rng.integers(14, size=states.shape), states)
    letters[rng.random(states.shape) < missing] = 14
    rows = ["".join(row) for row in np.array(list("ACGTRYSWKMBDHVN"))[letters]]
    alignment = Alignment(map(str, range(13)), rows)
    scored = quartet_scores(alignment)
    assert_scores(scored, [count_patterns(alignment, q).to_dense() for q in scored.quartets])


def test_a_quartet_scores_the_same_alone_as_in_company(evolve):
    states = evolve(19, 5000)[1]
    together = quartet_scores(states)
    some = slice(None, None, 97)
    alone = quartet_scores(states, quartets=together.quartets[some])
    assert np.array_equal(alone.scores, together.scores[some])


def test_an_exact_tensor_has_a_true_zero_where_a_gram_matrix_would_not():
    rng = np.random.default_rng(0)
    a, b, c, d = (0.9 * np.eye(4) + 0.1 * rng.dirichlet(np.ones(4), 4) for _ in range(4))
    short_edge = (1 - 1e-10) * np.eye(4) + 1e-10 / 4
    p = np.einsum("ua,uc,uv,vb,vd->abcd", a, c, short_edge, b, d) / 4
    scored = quartet_scores(PatternCounts.from_tensor(p), rank=4)
    assert scored.scores[0, 1] < 1e-15
    assert scored.weights.tolist() == [[0, 1, 0]]


def test_the_samples_of_a_species_quartet_share_one_vote(evolve):
    states = evolve(11, 800)[1].astype(int)
    states[0] = -1
    species = dict(zip(map(str, range(10)), "zzzyyxwwvv", strict=True))
    scored = quartet_scores(states, species=species)
    assert scored.names == tuple("vwxyz")
    for quartet, weights, scores in zip(
        scored.quartets, scored.weights, scored.scores, strict=True
    ):
        members = [[s for s in species if species[s] == scored.names[one]] for one in quartet]
        voters = quartet_scores(states, quartets=list(product(*members)))
        np.testing.assert_allclose(weights, voters.weights.sum(axis=0) / voters.weights.sum())
        np.testing.assert_allclose(scores, voters.scores[voters.sites > 0].mean(axis=0))


def test_ties_share_or_withhold_the_vote():
    rng = np.random.default_rng(0)
    a, b, c, d = rng.integers(4, size=(4, 3000))
    # Swapping the last two taxa leaves these sites as they are.
    symmetric = np.hstack([[a, b, a, b], [a, b, b, a]])
    assert quartet_scores(symmetric, rank=1).weights.tolist() == [[0, 0.5, 0.5]]
    assert quartet_scores([a, a, a, d]).weights.tolist() == [[0, 0, 0]]
    nothing = quartet_scores([a, b, c, np.full(3000, -1)])
    assert (nothing.weights.sum(), nothing.scores.sum(), nothing.sites.sum()) == (0, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "svd"}, "method is 'svd'; give 'svdquartets'"),
        ({"rank": 17}, "rank is 17; give a whole number from 0 to 16"),
        ({"rank": 2.0}, "rank is 2.0"),
        ({"quartets": [[0, 1, 2]]}, r"quartets\[0\] holds 3"),
        ({"quartets": np.array([[0, 1, 2, 3], [0, 1, 2, 2]])}, r"quartets\[1\] is \[0, 1, 2, 2\]"),
        ({"quartets": np.array([[0, 1, 2, 5]])}, r"quartets\[0, 3\] is 5"),
        ({"species": {"x": "y"}}, "matches no sample; it lists 'x', and the data have '0'"),
        ({"species": {"y": "0"}}, "swapped"),
        ({"species": dict(zip("01234", "aabbc", strict=True))}, "3 species"),
        ({"species": "map.txt"}, "read_species"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        quartet_scores(np.zeros((5, 3)), **options)


def test_sizes_past_the_limits_are_refused_at_once():
    with pytest.raises(InputError, match="3 taxa; quartets need at least four"):
        quartet_scores(np.zeros((3, 3)))
    with pytest.raises(TooLargeError, match="quartets of 5000 taxa"):
        quartet_scores(np.zeros((5000, 1)))
    with pytest.raises(InputError, match="at most 128"):
        quartet_scores(np.zeros((4, 1)), n_states=300)
