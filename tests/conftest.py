import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import segre
from segre._native.runtime import simd_levels
from segre.graphs import Tree

# A shell's background job ignores Ctrl-C, and the tests of interruption would then run for hours.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Doctests are collected from the names that a package holds, so load the lazy ones.
for package in (segre.discrete, segre.graphs, segre.plot):
    for name in package.__all__:
        getattr(package, name)

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    # The SIMD fixture sets an environment variable, which every example may share.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(params=simd_levels())
def simd_level(request, monkeypatch):
    """Runs a test once at each SIMD level that this CPU has."""
    monkeypatch.setenv("SEGRE_SIMD", request.param)
    return request.param


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("SEGRE_REFERENCE_DATA")
    if not folder:
        pytest.skip("SEGRE_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def primates():
    return Path(__file__).parents[1] / "examples" / "primates.nex"


@pytest.fixture(scope="session")
def evolve():
    """Makes a random tree on taxa "0", "1", ... and states that change now and then along it."""

    def tree_and_states(n_taxa, n_sites, seed=0, change=0.06):
        rng = np.random.default_rng(seed)
        parents, tips = [-1], {0: rng.integers(4, size=n_sites, dtype=np.uint8)}
        while len(tips) < n_taxa:
            node = rng.choice(list(tips))
            states = tips.pop(node)
            for _ in range(2):
                new = rng.integers(4, size=n_sites, dtype=np.uint8)
                tips[len(parents)] = np.where(rng.random(n_sites) < change, new, states)
                parents.append(node)
        rows = rng.permutation(list(tips)).tolist()
        names = [str(rows.index(node)) if node in tips else None for node in range(len(parents))]
        return Tree(parents, names), np.array([tips[node] for node in rows])

    return tree_and_states
