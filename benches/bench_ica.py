"""Source separation beside scikit-learn's FastICA, and causal order beside the lingam package."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from harness import Figure, peer, race, require_agreement
from segre import ica
from segre._core.arrays import Floats


def bench_jade() -> Iterator[Figure]:
    decomposition = peer("sklearn.decomposition")
    for n_samples, dim in [(10_000, 8), (100_000, 20), (50_000, 40)]:
        rng = np.random.default_rng(0)
        draws: list[Callable[..., Floats]] = [rng.laplace, rng.uniform, rng.exponential]
        sources = np.column_stack([draws[at % 3](size=n_samples) for at in range(dim)])
        mixing = rng.normal(size=(dim, dim))
        x = (sources / sources.std(axis=0)) @ mixing.T
        fast_ica = decomposition.FastICA(whiten_solver="eigh", random_state=0)
        times, (ours, theirs) = race(partial(ica.jade, x), partial(fast_ica.fit, x), rounds=3)
        near = [ica.amari_distance(found, mixing) for found in (ours.unmixing, theirs.components_)]
        note = f"Amari distance {near[0]:.4f}, and FastICA's {near[1]:.4f}"
        yield Figure(f"jade {n_samples:,} × {dim}", times[0], ("FastICA", times[1]), note=note)


def bench_lingam() -> Iterator[Figure]:
    lingam, rng, dim = peer("lingam"), np.random.default_rng(0), 20
    effects = np.tril(
        rng.uniform(0.3, 0.9, (dim, dim)) * rng.choice([-1, 0, 0, 0, 1], (dim, dim)), -1
    )
    x = rng.uniform(-1, 1, (5000, dim)) @ np.linalg.inv(np.eye(dim) - effects).T
    x = x[:, rng.permutation(dim)]
    calls = partial(ica.direct_lingam, x), partial(lingam.DirectLiNGAM().fit, x)
    times, (ours, theirs) = race(*calls, rounds=3)
    require_agreement(ours.order, theirs.causal_order_, rtol=0)
    require_agreement(ours.coefficients, theirs.adjacency_matrix_)
    yield Figure(f"direct_lingam 5,000 × {dim}", times[0], ("lingam", times[1]))
