import pytest

from segre.tensor import _distributions, _layout, _multilinear


@pytest.fixture(params=["default", "kernels"])
def route(request, monkeypatch):
    """Runs a test twice: as users would, and with even the smallest tensors sent to Rust."""
    if request.param == "kernels":
        monkeypatch.setattr(_layout, "SMALL_COPY", -1)
        monkeypatch.setattr(_distributions, "SMALL_SUM", -1)
        monkeypatch.setattr(_multilinear, "SMALL_TENSOR", -1)
