import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from segre._native.runtime import simd_levels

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
