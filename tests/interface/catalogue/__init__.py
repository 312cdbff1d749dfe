"""One small valid call of everything public. Arrays are given wherever one can be."""

import shutil

import pytest

from ..calls import is_record
from . import algebra, discrete, gaussian, graphs, latent, machines, phylo, plot, tensors

_PARTS = tensors, graphs, discrete, phylo, machines, gaussian, latent, algebra, plot
CALLS = [call for part in _PARTS for call in part.CALLS]
#: A record only stores its fields, so nothing in it would notice a bad one.
CHECKED = [call for call in CALLS if call.arguments and not is_record(call.function)]


def cases(calls):
    """As parameters of a test."""
    return [pytest.param(call, id=call.name, marks=_marks(call)) for call in calls]


def _marks(call):
    is_absent = bool(call.needs) and not any(map(shutil.which, call.needs))
    return [pytest.mark.skip(f"{call.needs[0]} is not installed")] if is_absent else []
