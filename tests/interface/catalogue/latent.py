import numpy as np

from segre import latent
from segre.graphs import Tree
from segre.latent import GaussianMixtureModel, HiddenMarkovModel, LatentClassModel, TopicModel

from ..calls import call, queries, records
from .data import BITS, HALVES, MATRIX, SCORES, STICKY, WEIGHTS
from .discrete import MODEL

NAMES, ROWS = ["a", "b", "c"], BITS[:, :3]
STATES = [["low", "high"]] * 3
WORDS = np.array([[0.75, 0.125, 0.125], [0.125, 0.25, 0.625]])
POINTS = SCORES[:, :3] + 20 * BITS[:, :1]
MIXTURE = GaussianMixtureModel(HALVES, MATRIX, 4 * HALVES)
CHAIN = HiddenMarkovModel(HALVES, STICKY, WORDS)
CLASSES = LatentClassModel(HALVES, [STICKY] * 3)
TREE = latent.LatentTreeModel(MODEL)
TOPICS = TopicModel(HALVES, WORDS)
SYMBOLS, LENGTHS = CHAIN.sample(40, rng=0).astype(np.int64), np.array([15, 25])
DOCUMENTS = TOPICS.sample(20, rng=0, length=20).toarray().astype(np.int64)
SHORT = {"n_starts": 1, "tolerance": 1e-3}

CALLS = [
    call(GaussianMixtureModel, HALVES, MATRIX, 4 * HALVES, names=NAMES),
    call(HiddenMarkovModel, HALVES, STICKY, WORDS, symbols=NAMES),
    call(LatentClassModel, HALVES, [STICKY] * 3, states=STATES, names=NAMES, classes=["u", "v"]),
    call(latent.LatentTreeModel, MODEL, names=NAMES, states=STATES),
    call(TopicModel, HALVES, WORDS, vocabulary=NAMES),
    *(call(model.sample, 5) for model in (MIXTURE, CHAIN, CLASSES, TREE)),
    *(call(model.sample_with_hidden, 5) for model in (MIXTURE, CHAIN, CLASSES)),
    *(call(draw, 2, length=LENGTHS) for draw in (TOPICS.sample, TOPICS.sample_with_hidden)),
    *(
        call(getattr(model, method), x, **options)
        for method in ("log_likelihoods", "posteriors", "predict")
        for model, x, options in [
            (MIXTURE, POINTS, {}),
            (CHAIN, SYMBOLS, {"lengths": LENGTHS}),
            (CLASSES, ROWS, {}),
            (TREE, ROWS, {}),
            (TOPICS, DOCUMENTS, {}),
        ]
    ),
    call(MIXTURE.log_likelihood, POINTS, weights=WEIGHTS),
    call(CHAIN.log_likelihood, SYMBOLS, lengths=LENGTHS),
    call(CLASSES.log_likelihood, ROWS, weights=WEIGHTS),
    call(TREE.log_likelihood, ROWS, weights=WEIGHTS),
    call(TOPICS.log_likelihood, DOCUMENTS),
    *(call(model.tensor) for model in (MIXTURE, CHAIN, TOPICS)),
    *(call(model.tensor, [2, 0]) for model in (CLASSES, TREE)),
    call(CHAIN.to_markov_model, 3),
    call(TOPICS.top_words, 2),
    call(latent.fit_gaussian_mixture, POINTS, 2, weights=WEIGHTS, **SHORT),
    call(latent.fit_hidden_markov, SYMBOLS, 2, lengths=LENGTHS, symbols=[0, 1, 2], **SHORT),
    call(latent.fit_latent_class, ROWS, 2, weights=WEIGHTS, states=[[0, 1]] * 3, **SHORT),
    call(
        latent.fit_latent_tree, ROWS, 2, tree=Tree.from_newick("(0,1,2);"), weights=WEIGHTS, **SHORT
    ),
    call(latent.fit_lda, DOCUMENTS, 2, concentration=0.5, vocabulary=NAMES, **SHORT),
    call(latent.fit_naive_bayes, ROWS, BITS[:, 3], weights=WEIGHTS),
    call(latent.fit_topic_mixture, DOCUMENTS, 2, vocabulary=NAMES, **SHORT),
    call(latent.information_distances, ROWS, 2, weights=WEIGHTS),
    call(latent.pearson_mixtures, POINTS[:, 0], weights=WEIGHTS),
    call(latent.pearson_mixtures, moments=np.array([0.0, 2, 0, 10, 0])),
    call(latent.recover_hidden_markov, CHAIN.tensor(), 2),
    call(latent.recover_topics, TOPICS.tensor(), 2),
    *queries(CLASSES, TREE),
    *records(latent.fit_naive_bayes(ROWS, BITS[:, 3]), latent.pearson_mixtures(POINTS[:, 0])),
]
