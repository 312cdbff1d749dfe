import numpy as np

from segre import gaussian
from segre.gaussian import FactorModel, Gaussian, StructuralModel
from segre.graphs import MixedGraph, Tree, UndirectedGraph

from ..calls import call, queries, records
from .data import COVARIANCE, MATRIX, SCORES, TREE, VECTOR

NAMES, ROWS = ["a", "b", "c"], SCORES[:, :3]
EFFECTS = np.array([[0.0, 0, 0], [2, 0, 0], [1, 3, 0]])
NORMAL = Gaussian(VECTOR, COVARIANCE, names=NAMES)
FACTORS = FactorModel(MATRIX.T, VECTOR)
EQUATIONS = StructuralModel(EFFECTS, names=NAMES)
STAR = Tree.from_newick("(a,b,c);")
COLUMNS = SCORES[:, 0] + SCORES[:, 1], SCORES[:, 1] + SCORES[:, 2], SCORES[:, 2:3]
STRUCTURAL = gaussian.fit_structural_model(ROWS, "a -> b -> c")
INSTRUMENTAL = gaussian.two_stage_least_squares(*COLUMNS)

CALLS = [
    call(FactorModel, MATRIX.T, VECTOR, mean=VECTOR, names=NAMES),
    call(FACTORS.log_likelihood, ROWS),
    call(FACTORS.sample, 5),
    call(FACTORS.scores, ROWS),
    call(Gaussian, VECTOR, COVARIANCE, names=NAMES),
    call(NORMAL.condition, {"a": 2.0}),
    call(NORMAL.density, ROWS),
    call(NORMAL.log_likelihood, ROWS),
    call(NORMAL.log_likelihoods, ROWS),
    call(NORMAL.marginal, ["c", "a"]),
    call(NORMAL.partial_correlation, "a", "c", ["b"]),
    call(NORMAL.sample, 5),
    call(StructuralModel, EFFECTS, COVARIANCE, intercepts=VECTOR, names=NAMES, hidden=["b"]),
    call(StructuralModel.brownian_motion, TREE),
    call(
        StructuralModel.from_edges,
        {"a -> b": 2.0, "b -> c": 1},
        intercepts={"a": 1.0},
        nodes=NAMES,
        hidden=["b"],
    ),
    call(EQUATIONS.intervene, {"b": 1.0}),
    call(EQUATIONS.total_effect, "a", "c"),
    call(EQUATIONS.trek_rule, "b", "c"),
    call(gaussian.fit_brownian_motion, ROWS, STAR),
    call(gaussian.fit_confirmatory_factors, ROWS, {"f": NAMES}, fixed={"f <-> f": 1.0}),
    call(gaussian.fit_factor_analysis, SCORES, 1, n_starts=1),
    call(gaussian.fit_graph, ROWS, UndirectedGraph("a -- b -- c")),
    call(gaussian.fit_latent_tree, COVARIANCE, STAR, n_samples=40),
    call(gaussian.fit_probabilistic_pca, SCORES, 1),
    call(gaussian.fit_structural_model, ROWS, "f -> {a b c}", hidden=["f"], fixed={"f -> a": 1.0}),
    call(gaussian.independence_test, ROWS, 0, 2, [1]),
    call(gaussian.learn_essential_graph, ROWS, max_given=1),
    call(gaussian.recover_coefficients, COVARIANCE, MixedGraph("z -> x -> y; x <-> y")),
    call(gaussian.simulate, {"x": VECTOR, "y": lambda x, noise: x + noise}, 3),
    call(gaussian.two_stage_least_squares, *COLUMNS, SCORES[:, 3]),
    *queries(FACTORS, NORMAL, EQUATIONS, STRUCTURAL, INSTRUMENTAL),
    *records(STRUCTURAL, INSTRUMENTAL, gaussian.fit_probabilistic_pca(SCORES, 1)),
    *records(gaussian.fit_latent_tree(ROWS, STAR)),
]
