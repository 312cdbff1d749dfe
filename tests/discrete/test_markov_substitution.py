"""Named substitution models and branch lengths."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.stats import gamma

from segre.discrete import MarkovModel, gamma_rates
from segre.phylo import Alignment, Tree

TREE = Tree.from_newick("((a:0.1,b:1e-9)x:0.05,c:0,(d:0.7,(e:0.2,f:1.5)y:0.1)z:0.3)r;")
PI, EQUAL = np.array([0.1, 0.2, 0.3, 0.4]), np.full(4, 0.25)
EXCHANGE = [1.3, 4.0, 0.7, 0.9, 5.5, 1.0]


@pytest.mark.parametrize(
    ("model", "exchange", "pi"),
    [
        (MarkovModel.jc69(TREE), [1] * 6, EQUAL),
        (MarkovModel.k80(TREE, 3), [1, 3, 1, 1, 3, 1], EQUAL),
        (MarkovModel.k81(TREE, 5, 2, 1), [1, 5, 2, 2, 5, 1], EQUAL),
        (MarkovModel.hky(TREE, 3, PI), [1, 3, 1, 1, 3, 1], PI),
        (MarkovModel.gtr(TREE, EXCHANGE, PI), EXCHANGE, PI),
    ],
)
def test_matrices_are_exponentials_and_give_their_lengths_back(model, exchange, pi):
    q = np.zeros((4, 4))
    q[np.triu_indices(4, 1)] = exchange
    q = (q + q.T) * pi
    q = (q - np.diag(q.sum(axis=1))) / (pi @ q.sum(axis=1))
    assert_allclose([*model.edges.values()], [expm(q * t) for t in TREE.lengths[1:]], rtol=1e-10)
    assert_allclose(model.root_distribution, pi)
    assert_allclose([*model.branch_lengths().values()], TREE.lengths[1:], atol=1e-12)


def test_units_of_length():
    model, lengths = MarkovModel.jc69(TREE), TREE.lengths[1:]
    changes = -0.75 * np.expm1(-4 / 3 * lengths)
    assert_allclose([*model.branch_lengths("changes").values()], changes, atol=1e-14)
    assert_allclose([*model.branch_lengths("paralinear").values()], lengths, atol=1e-14)
    mixed = MarkovModel.jc69(TREE, rates=[0, 1, 3], weights=[0.4, 0.4, 0.2])
    assert_allclose([*mixed.branch_lengths().values()], lengths, atol=1e-12)


def test_paralinear_lengths_add_up_when_composition_drifts():
    model = MarkovModel.random(TREE, diagonal=0.6, rng=0)
    pair, lengths = model.tensor(["a", "c"]), model.branch_lengths("paralinear")
    margins = np.log(pair.sum(axis=0)).sum() + np.log(pair.sum(axis=1)).sum()
    path = lengths["x", "a"] + lengths["r", "x"] + lengths["r", "c"]
    assert path == pytest.approx(-(np.log(np.linalg.det(pair)) - margins / 2) / 4)


def test_lengths_of_saturated_and_defective_matrices():
    cascade = expm(np.array([[-1.0, 1, 0], [0, -1, 1], [0, 0, 0]]))
    edges = {("r", "a"): cascade, ("r", "b"): np.eye(3)[[1, 0, 2]], ("r", "c"): np.ones((3, 3)) / 3}
    lengths = MarkovModel.from_edges(edges, [1, 0, 0]).branch_lengths()
    assert [*lengths.values()] == pytest.approx([cascade[0] @ [0, 1, 2], np.inf, np.inf])


@pytest.mark.parametrize("shape", [0.3, 1, 20])
def test_gamma_rates_are_conditional_means(shape):
    law = gamma(shape, scale=1 / shape)
    bounds = law.ppf([0, 1 / 3, 2 / 3, 1])
    means = [3 * law.expect(lb=bounds[i], ub=bounds[i + 1]) for i in range(3)]
    assert_allclose(gamma_rates(shape, 3), means, rtol=1e-6)


def test_gamma_rates_reach_their_limits():
    for shape in (1e-9, 1e-320):
        assert_allclose(gamma_rates(shape), [0, 0, 0, 4], atol=1e-12)
    for shape in (1e14, 1e17, 1e30, 1e300):
        assert_allclose(gamma_rates(shape), 1, rtol=1e-6)


def test_the_likelihood_agrees_with_iqtree(tmp_path):
    program = next(filter(None, map(shutil.which, ["iqtree2", "iqtree3", "iqtree"])), None)
    if program is None:
        pytest.skip("IQ-TREE is not on PATH")
    tree = Tree.from_newick("((a:0.1,b:0.02):0.05,c:0.4,(d:0.7,(e:0.2,f:1.5):0.1):0.3);")
    model, rng = (
        MarkovModel.gtr(tree, EXCHANGE, PI, rates=gamma_rates(0.6)),
        np.random.default_rng(0),
    )
    letters = np.array(list("ACGT"))[model.sample(3000, rng)]
    blurred = rng.random(letters.shape) < 0.05
    letters[blurred] = rng.choice(list("RYSWKMBDHVN-"), blurred.sum())
    rows = dict(zip(tree.leaves, map("".join, letters), strict=True))
    (tmp_path / "in.fasta").write_text("".join(f">{name}\n{row}\n" for name, row in rows.items()))
    (tmp_path / "in.nwk").write_text(tree.to_newick())

    fixed = f"GTR{{{','.join(map(str, EXCHANGE[:5]))}}}+F{{{','.join(map(str, PI))}}}+G4{{0.6}}"
    options = ["-s", "in.fasta", "-te", "in.nwk", "-blfix", "-m", fixed, "-nt", "1"]
    subprocess.run([program, *options], cwd=tmp_path, check=True, capture_output=True, timeout=120)
    report = (tmp_path / "in.fasta.iqtree").read_text()
    theirs = float(re.search(r"Log-likelihood of the tree: (\S+)", report)[1])
    assert model.log_likelihood(Alignment(rows, rows.values())) == pytest.approx(theirs, rel=1e-6)
