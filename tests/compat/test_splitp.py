import collections
import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from segre import InputError
from segre.compat import splitp as ours

sp = pytest.importorskip("splitp")
fasta = pytest.importorskip("splitp.parsers.fasta")


def original(name):
    return next(
        getattr(home, name) for home in (sp, sp.phylogenetics, fasta) if hasattr(home, name)
    )


@st.composite
def tables_and_splits(draw):
    n_taxa = draw(st.integers(2, 6))
    patterns = st.text("ACGT", min_size=n_taxa, max_size=n_taxa)
    values = draw(st.sampled_from([st.integers(0, 50), st.floats(0.01, 1)]))
    table = draw(st.dictionaries(patterns, values, min_size=1, max_size=30))
    names = "abcdef"[:n_taxa]
    if draw(st.booleans()):
        table = sp.alignment.Alignment(table, draw(st.permutations(names)))
    order, cut = draw(st.permutations(names)), draw(st.integers(1, n_taxa - 1))
    return table, (order[:cut], order[cut:])


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name.islower() or "_" in name])
def test_signatures(name):
    mine, theirs = (inspect.signature(f).parameters for f in (getattr(ours, name), original(name)))
    assert [(p.name, str(p.default)) for p in mine.values()] == [
        (p.name, str(p.default)) for p in theirs.values()
    ]


@given(st.lists(st.text("ACGTACGTacgtUN-?é", min_size=30, max_size=30), min_size=1, max_size=4))
def test_pattern_counts(rows):
    alignment = dict(enumerate(rows))
    found, expected = ours.get_pattern_counts(alignment), fasta.get_pattern_counts(alignment)
    assert repr(found) == repr(expected)
    assert ours.pattern_counts_to_probs(*found) == fasta.pattern_counts_to_probs(*expected)


def test_probabilities_keep_the_kind_of_dict():
    counts = collections.Counter(["AC", "AC", "AG"])
    found, expected = (m.pattern_counts_to_probs(counts, 3) for m in (ours, fasta))
    assert repr(found) == repr(expected)


@given(tables_and_splits())
def test_matrices(case):
    table, split = case
    found, expected = ours.flattening(split, table), sp.flattening(split, table)
    assert (type(found), found.shape) == (type(expected), expected.shape)
    assert dict(found.items()) == dict(expected.items())
    text, reduced = "|".join(map("".join, split)), sp.FlatFormat.reduced
    np.testing.assert_array_equal(
        ours.flattening(text, table, reduced), sp.flattening(text, table, reduced), strict=True
    )
    np.testing.assert_allclose(
        ours.subflattening(text, table), sp.subflattening(split, table), atol=1e-12, strict=True
    )


def test_a_reduced_flattening_of_many_taxa():
    rng = np.random.default_rng(0)
    table = {"".join(rng.choice(list("ACGT"), 70)): rng.uniform() for _ in range(50)}
    arguments = (range(66), range(66, 70)), table, sp.FlatFormat.reduced
    np.testing.assert_array_equal(ours.flattening(*arguments), sp.flattening(*arguments))


@settings(max_examples=25)
@given(st.sampled_from([5, 16, 210]), st.sampled_from([6, 64, 220]), st.integers(0, 999))
def test_split_score(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(size=(n_rows, n_columns))
    matrix *= rng.uniform(size=matrix.shape) < 1000 / matrix.size
    for form in (matrix, sparse.dok_matrix(matrix)):
        found, expected = ours.split_score(form), sp.split_score(form)
        assert (type(found), found) == (type(expected), pytest.approx(expected))


def test_a_small_score_keeps_its_digits():
    assert ours.split_score(np.diag([1, 1, 1, 1, 2e-10])) == pytest.approx(1e-10, abs=0)


@pytest.mark.parametrize("method", ["flattening", "subflattening", "mutual_information"])
@settings(max_examples=4)
@given(n_taxa=st.integers(4, 6), seed=st.integers(0, 999))
def test_erickson_svd(evolve, method, n_taxa, seed):
    states = evolve(n_taxa, 300, seed)[1]
    rows = {at: "".join("ACGT"[state] for state in row) for at, row in enumerate(states)}
    table = ours.pattern_counts_to_probs(*ours.get_pattern_counts(rows))
    found = ours.erickson_SVD(table, method=ours.Method[method])
    expected = sp.phylogenetics.erickson_SVD(table, method=sp.Method[method])
    # With four clusters left, a pair ties with the other pair, and rounding picks the last step.
    assert (found[:-1], len(found)) == (expected[:-1], len(expected))


def test_refusals_name_their_cause():
    table = {"ACGT": 1}
    for call, cause in [
        (lambda: ours.split_score(np.eye(5), True), "return_singular_values"),
        (lambda: ours.erickson_SVD(table, show_work=True), "show_work"),
        (lambda: ours.erickson_SVD(table, method=sp.Method.distance), "Method.distance"),
        (lambda: ours.flattening("01|23", table, "dense"), "flattening_format"),
        (lambda: ours.flattening("01|2", table), "each of the 4 taxa"),
        (lambda: ours.subflattening("0|1", {"AN": 1}), "'AN'"),
        (lambda: ours.get_pattern_counts({"a": "AC", "b": "A"}), r"lengths \[1, 2\]"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_default_names_follow_the_patterns_beyond_36_taxa():
    states = np.random.default_rng(0).choice(list("ACGT"), (40, 37))
    states[:, 10] = states[:, 2]
    first, *_ = ours.erickson_SVD(
        dict.fromkeys(map("".join, states), 1), method=ours.Method.subflattening
    )
    assert ("t10", "t2") in first
