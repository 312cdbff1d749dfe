"""The E-steps of topic models. Topics are ``P[topic, word]``."""

from typing import NamedTuple

import numpy as np

from segre._core.arrays import Floats, allocate, as_buffer
from segre._core.runtime import runtime
from segre._native import latent as native
from segre.discrete._ascent import FLOOR
from segre.latent._documents import Counts


class Inference(NamedTuple):
    #: Of each document; for LDA, a lower bound.
    log_likelihoods: Floats
    posteriors: Floats
    #: The expected counts, laid out as the topics, if they were asked for.
    expected: Floats
    #: For LDA, the mean over documents of the expected logarithm of each topic's share.
    mean_logs: Floats


def infer_mixture(counts: Counts, topics: Floats, weights: Floats, *, expects: bool) -> Inference:
    joint = allocate((counts.shape[0], len(topics)), "the posteriors", "give fewer documents")
    with np.errstate(divide="ignore"):
        np.add(counts @ np.log(np.maximum(topics.T, FLOOR)), np.log(weights), out=joint)
    greatest = joint.max(axis=1, keepdims=True)
    np.exp(joint - greatest, out=joint)
    totals = joint.sum(axis=1, keepdims=True)
    joint /= totals
    expected = np.asarray(counts.T @ joint).T if expects else np.empty(0)
    return Inference((greatest + np.log(totals))[:, 0], joint, expected, np.empty(0))


def infer_lda(counts: Counts, topics: Floats, prior: Floats, *, expects: bool) -> Inference:
    from scipy.special import digamma, gammaln

    n, by_word = counts.shape[0], np.maximum(topics.T, FLOOR, order="C")
    dirichlets = allocate((n, len(prior)), "the posteriors", "give fewer documents")
    word_terms, expected = np.empty(n), np.empty_like(by_word) if expects else None
    arrays = (
        as_buffer(counts.indptr, np.int64, "x"),
        as_buffer(counts.indices, np.int32, "x"),
        as_buffer(counts.data, np.float64, "x"),
    )
    native.infer_topics(runtime(), arrays, (by_word, prior), (dirichlets, word_terms), expected)
    totals = dirichlets.sum(axis=1)
    logs = digamma(dirichlets) - digamma(totals)[:, None]
    bounds = word_terms - (totals - prior.sum()) * digamma(totals) - gammaln(totals)
    bounds += ((prior - dirichlets) * logs + gammaln(dirichlets)).sum(axis=1)
    bounds += gammaln(prior.sum()) - gammaln(prior).sum()
    by_topic = np.empty(0) if expected is None else expected.T
    return Inference(bounds, dirichlets / totals[:, None], by_topic, logs.sum(axis=0) / max(n, 1))


def improved_prior(prior: Floats, mean_logs: Floats, *, keeps_sum: bool) -> Floats:
    """The Dirichlet distribution with these expected logarithms, by damped Newton steps."""
    from scipy.special import digamma, polygamma

    for _ in range(50):
        slope, bend = digamma(prior.sum()) - digamma(prior) + mean_logs, polygamma(1, prior)
        shared = 0.0 if keeps_sum else 1 / float(polygamma(1, prior.sum()))
        step = (slope - (slope / bend).sum() / ((1 / bend).sum() - shared)) / bend
        change = float(np.abs(step / prior).max())
        prior = prior + step / max(1, 2 * change)
        if change < 1e-9:
            break
    return prior
