import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import segre
from segre import InputError
from segre.decompose import match_factors
from segre.latent import TopicModel, fit_lda, fit_topic_mixture, recover_topics
from segre.testing.reference._latent import document_bound
from segre.testing.strategies import topic_models


def random_model(k, n_words, concentration, seed=0):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet([0.3] * n_words, k)
    return TopicModel(rng.dirichlet([9] * k), topics, concentration=concentration)


def error(truth, found):
    order = match_factors(truth.topics.T, found.topics.T).order
    shares = np.abs(truth.weights - found.weights[order]).max()
    return max(shares, np.abs(truth.topics - found.topics[order]).sum(axis=1).max())


@settings(max_examples=20)
@given(
    topic_models(
        st.integers(1, 4),
        st.integers(4, 40),
        concentration=st.sampled_from([0, 0.3, 5]),
        well_conditioned=True,
    )
)
def test_exact_moments_give_the_parameters(truth):
    fit = recover_topics(truth.tensor(), truth.n_topics, concentration=truth.concentration, rng=0)
    assert error(truth, fit.model) < 1e-7
    assert not fit.projected


def test_exact_moments_give_the_concentration():
    truth = random_model(4, 9, 2.5)
    found = recover_topics(truth.tensor(), 4, concentration=None, rng=0).model
    assert found.concentration == pytest.approx(2.5, rel=1e-5)


def test_sparse_moments_are_those_of_the_table_of_triples():
    x = random_model(2, 5, 1).sample(300, 0, length=4)
    table = np.zeros((5, 5, 5))
    for row in x.toarray().astype(int):
        for left_out in range(4):
            table[tuple(np.delete(np.repeat(range(5), row), left_out))] += 1
    dense = recover_topics(table, 2, concentration=1, rng=0).model
    assert error(dense, fit_lda(x, 2, concentration=1, refine=False, rng=0).model) < 1e-8


@settings(max_examples=5)
@given(topic_models(st.sampled_from([2, 9, 37]), 6, concentration=60, well_conditioned=True))
def test_the_bound_is_that_of_the_definition(simd_level, model):
    x = model.sample(3, 0, length=[0, 1, 12])
    expected = [document_bound(model.topics, 60 * model.weights, row) for row in x.toarray()]
    np.testing.assert_allclose(
        model.log_likelihoods(x), [bound for bound, _ in expected], atol=1e-4
    )
    np.testing.assert_allclose(model.posteriors(x), [d / d.sum() for _, d in expected], atol=1e-4)


def test_likelihoods_against_the_tensor():
    mixture, lda = random_model(3, 4, 0), random_model(3, 4, 2)
    exact = [np.log(model.tensor()[0, 2, 2]) for model in (mixture, lda)]
    assert mixture.log_likelihood([[1, 0, 2, 0]]) == pytest.approx(exact[0])
    assert exact[1] - 1 < lda.log_likelihood([[1, 0, 2, 0]]) < exact[1]


@pytest.mark.parametrize("concentration", [0, 1])
def test_error_falls_as_the_root_of_the_sample_size(concentration):
    truth = random_model(3, 30, concentration)

    def mean_error(n):
        samples = (truth.sample(n, seed, length=8) for seed in range(4))
        if concentration:
            fits = (fit_lda(x, 3, concentration=1, refine=False, rng=0) for x in samples)
        else:
            fits = (fit_topic_mixture(x, 3, refine=False, rng=0) for x in samples)
        return np.mean([error(truth, fit.model) for fit in fits])

    assert 3 < mean_error(1000) / mean_error(36_000) < 12


@pytest.mark.parametrize(("fit_topics", "concentration"), [(fit_topic_mixture, 0), (fit_lda, 0.7)])
def test_refinement_never_falls_and_improves_the_topics(simd_level, fit_topics, concentration):
    truth = random_model(3, 60, concentration)
    x, fits = truth.sample(600, 0, length=[0, 1, 2] + [50] * 597), []
    rough = fit_topics(x, 3, refine=False, rng=0)
    for n in (1, 3):
        with segre.threads(n):
            fits.append(fit_topics(x, 3, n_starts=1, rng=0))
    np.testing.assert_array_equal(fits[0].history, fits[1].history)
    fit = pickle.loads(pickle.dumps(fits[0]))
    assert (np.diff(fit.history) >= 0).all()
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(x))
    assert fit.log_likelihood > max(rough.log_likelihood, truth.log_likelihood(x))
    assert error(truth, fit.model) < 0.12
    assert (rough.projected, fit.n_short_documents) == (True, 3)
    assert fit.model.concentration == pytest.approx(concentration, rel=0.3)


def test_no_array_is_the_vocabulary_squared():
    x = random_model(2, 20_000, 1).sample(300, 0, length=300)
    tracemalloc.start()
    try:
        fit_lda(x, 2, refine=False, rng=0)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_every_form_of_the_data_gives_one_answer():
    model = TopicModel(
        [0.5, 0.5], [[0.7, 0.3, 0], [0, 0.2, 0.8]], concentration=1, vocabulary="abc"
    )
    x = np.array([[2, 0, 1], [0, 0, 0], [0, 5, 0]])
    frame = pd.DataFrame(x, columns=list("abc"))
    repeated = sparse.csr_array(([1.0, 1, 1, 5], [2, 0, 0, 1], [0, 3, 3, 4]))
    forms = [
        x.astype(">f2"),
        sparse.csc_matrix(x),
        sparse.lil_array(x),
        repeated,
        frame.astype("Sparse[int]"),
    ]
    for form in [*forms, frame[list("cab")].assign(new=1)]:
        np.testing.assert_allclose(model.posteriors(form), model.posteriors(x))
    assert repeated.indices.tolist() == [2, 0, 0, 1]
    assert model.posteriors(x)[1].tolist() == [0.5, 0.5]
    assert model.posteriors(x[:0]).shape == (0, 2)
    assert fit_lda(frame, 1).model.top_words(2) == [["b", "a"]]


@pytest.mark.parametrize("fit_topics", [fit_topic_mixture, fit_lda])
def test_unsupported_moments_are_stated(fit_topics):
    for x, reason in [([[1, 1], [2, 0]], "three words"), ([[5, 0, 0]] * 4, "at most 1 topics")]:
        fit = fit_topics(x, 3, n_starts=2, rng=0)
        assert reason in fit.fallback
        assert np.isfinite(fit.model.posteriors(np.ones_like(x))).all()
        with pytest.raises(InputError, match=reason):
            fit_topics(x, 3, refine=False)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1, 2], [-1, 3]], r"x\[1, 0\] is -1"),
        (sparse.csr_array([[0, np.nan]]), r"x\[0, 1\] is nan"),
        ([[0.3, 2]], "whole numbers"),
        ([1, 2], "shape"),
        (["some text"], "dtype"),
        (np.zeros((2, 2)), "no words"),
    ],
)
def test_bad_input(x, message):
    with pytest.raises(InputError, match=message):
        fit_lda(x, 2)
