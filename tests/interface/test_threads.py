import json
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest

from segre import moments, plot
from segre.graphs import Tree

from .calls import PACKAGES
from .catalogue import CALLS, cases
from .catalogue.data import SIGNALS
from .contents import contents, difference

N_THREADS = 4


@pytest.fixture(autouse=True)
def _frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def at_once(work):
    barrier = threading.Barrier(N_THREADS)

    def released(_):
        barrier.wait()
        return work()

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(released, range(N_THREADS)))


def process_state():
    settings = {name: matplotlib.rcParams[name] for name in ("svg.hashsalt", "svg.fonttype")}
    return [*warnings.filters], warnings._showwarnmsg_impl, settings


# An accumulator changes as it is used, and so has a test of its own.
@pytest.mark.parametrize("call", cases(c for c in CALLS if not c.changes_its_object))
def test_threads_that_share_input_and_model_get_the_serial_result(call):
    expected, shared = contents(call.fresh().run()), call.fresh()
    before = process_state()
    for found in at_once(lambda: contents(shared.run())):
        assert difference(expected, found) is None
    assert process_state() == before


def test_a_shared_accumulator_loses_no_chunk():
    shared, chunks = moments.Accumulator(3), np.split(SIGNALS, 10)

    def feed():
        for chunk in chunks:
            shared.update(chunk).merge(moments.Accumulator(3).update(chunk))

    at_once(feed)
    assert shared.n_samples == 2 * N_THREADS * len(SIGNALS)
    np.testing.assert_allclose(shared.cumulant().packed, moments.cumulant(SIGNALS, 3).packed)


@pytest.mark.parametrize("name", ["ape", "\U00012000"])
def test_pictures_saved_at_once_are_whole_and_leave_the_settings_alone(name, tmp_path):
    tree = Tree.from_newick(f"({name},b,c);")

    def picture():
        path = tmp_path / f"{threading.get_ident()}.svg"
        plot.save(plot.tree(tree), path)
        return path.read_text(encoding="utf-8")

    expected, before = picture(), process_state()
    assert f">{name}<" in expected
    assert at_once(picture) == [expected] * N_THREADS
    assert process_state() == before


FIRST_USE = """
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor
import segre

sys.setswitchinterval(1e-5)
packages, barrier = sys.argv[1:], threading.Barrier(4)

def load(number):
    start, found = number * len(packages) // 4, []
    barrier.wait()
    for name in packages[start:] + packages[:start]:
        package = getattr(segre, name)
        names = package.__all__[:: 1 if number % 2 else -1]
        found += [f"{name}.{getattr(package, item).__name__}" for item in names]
    return sorted(found)

with ThreadPoolExecutor(4) as pool:
    print(json.dumps(list(pool.map(load, range(4)))))
"""


@pytest.mark.parametrize("step", [1, -1])
def test_first_use_of_every_name_from_four_threads(step):
    command = [sys.executable, "-W", "error", "-c", FIRST_USE, *PACKAGES[1:][::step]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.stderr == ""
    first, *others = json.loads(done.stdout)
    assert {"graphs.DAG", "discrete.read_bif", "plot.tree"} <= set(first)
    assert others == [first] * 3
