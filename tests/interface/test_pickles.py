"""Pickles of each public class: of today, and as they were stored.

Run ``python -m tests.interface.test_pickles FILE`` to freeze a sample of a new format or class.
A frozen sample is never written again.
"""

import enum
import inspect
import io
import os
import pickle
import shutil
import sys
import tempfile
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pytest

from segre import InputError, estimators
from segre._core.stored import Stored
from segre.boltzmann import RBM, Ising

from .calls import exported
from .catalogue import CALLS
from .contents import arrays_in, contents, difference

SAMPLES = sorted(Path(__file__).with_name("stored").glob("*.pickle"))
COUNTS = np.random.default_rng(0).geometric(0.3, (400, 5)).astype(float) - 1
pytestmark = pytest.mark.skipif(not shutil.which("Singular"), reason="an Ideal needs Singular")
KINDS = [
    kind
    for kind in [*exported(), *(getattr(estimators, name) for name in estimators.__all__)]
    if inspect.isclass(kind) and not issubclass(kind, Exception | enum.Enum)
]


def held_by(value):
    """Each of segre's objects in the pickle of `value`."""
    found = []

    class Collector(pickle.Pickler):
        def reducer_override(self, item):
            found.extend([item] * type(item).__module__.startswith("segre"))
            return NotImplemented

    Collector(io.BytesIO()).dump(value)
    return found


@cache
def examples():
    """An object of each public class, from the catalogue's calls."""
    found = {}
    for name in estimators.__all__:
        estimator = getattr(estimators, name)(2)
        seeded = dict.fromkeys(estimator.get_params().keys() & {"random_state"}, 0)
        found[type(estimator)] = estimator.set_params(**seeded).fit(COUNTS)
    for call in CALLS:
        if all(map(shutil.which, call.needs)) and not call.name.startswith(("plot", "segre")):
            result = call.fresh().run()
            listed = result if type(result) in (list, tuple) else [result]
            for item in [getattr(call.function, "__self__", None), *listed]:
                for part in held_by(item) if type(item) in KINDS else ():
                    found.setdefault(type(part), part)
    return {kind: found[kind] for kind in KINDS if kind in found}


def shown(value):
    if hasattr(value, "transform") and hasattr(value, "get_params"):
        return contents(value.transform(COUNTS[:3]))
    return contents(value)


def attributes(value):
    """What a method may count on, which is all but the caches."""
    state = value.__getstate__()
    names = state[1] if isinstance(state, tuple) else state or ()
    kind = type(value)
    return {name for name in names if not isinstance(getattr(kind, name, None), cached_property)}


def frozen_entries():
    return [entry for path in SAMPLES for entry in pickle.loads(path.read_bytes())]


def test_every_class_has_an_example_and_a_frozen_sample():
    assert [kind for kind in KINDS if kind not in examples()] == []
    assert {type(value) for value, _ in frozen_entries()} == set(KINDS)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_copy_is_the_same_and_as_read_only(kind):
    original = examples()[kind]
    before, after = shown(original), shown(pickle.loads(pickle.dumps(original)))
    assert difference(before, after) is None
    for (place, old), (_, new) in zip(arrays_in(before), arrays_in(after), strict=True):
        assert old.flags.writeable or not new.flags.writeable, place


def test_frozen_samples_open_whole():
    for value, expected in frozen_entries():
        assert difference(expected, _cut_to(shown(value), expected)) is None, type(value)


def _cut_to(found, expected):
    """Without the attributes that classes have gained since."""
    if isinstance(expected, dict):
        return {name: _cut_to(found[name], item) for name, item in expected.items()}
    if isinstance(expected, list):
        return [_cut_to(*pair) for pair in zip(found, expected, strict=True)]
    return found


def test_frozen_samples_have_the_attributes_of_today():
    today = {type(part): attributes(part) for part in held_by(list(examples().values()))}
    for part in held_by([value for value, _ in frozen_entries()]):
        if not isinstance(part, RBM | Ising):  # These are stored as calls.
            assert attributes(part) == today[type(part)], type(part)


def test_all_but_tuples_and_calls_carry_a_version():
    for kind, value in examples().items():
        if not isinstance(value, Stored | tuple | RBM | Ising):
            assert value.__getstate__()["version"] == 1, kind


def test_a_later_format_is_refused():
    for value in examples().values():
        if isinstance(value, Stored):
            restore, (version, kind), _ = value.__reduce__()
            with pytest.raises(InputError, match=f"{kind.__name__} was stored in format 2.*upgr"):
                restore(version + 1, kind)


if __name__ == "__main__":
    with Path(sys.argv[1]).open("xb") as file, tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        pickled = pickle.dumps(list(examples().values()))
        pairs = zip(pickle.loads(pickled), map(shown, pickle.loads(pickled)), strict=True)
        pickle.dump(list(pairs), file, protocol=5)
