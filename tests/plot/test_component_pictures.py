import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from segre import InputError, ica, plot
from segre.moments import cumulant

HOSTILE = ["$\\frac$", "_<script>", "=1+1"]
FRAME = pd.DataFrame(np.random.default_rng(0).exponential(size=(1500, 3)), columns=HOSTILE)


def test_each_source_has_its_own_axes():
    found, times = ica.jade(FRAME), np.arange(1500) / 250
    figure = plot.sources(found, [2, 0], times=times)
    assert [ax.get_ylabel() for ax in figure.axes] == ["source 2", "source 0"]
    assert_array_equal(figure.axes[0].lines[0].get_xydata(), np.c_[times, found.sources[:, 2]])


def test_a_vector_is_one_signal():
    (ax,) = plot.sources(pd.Series([3, 1, 2], name="pulse")).axes
    assert (ax.get_ylabel(), ax.lines[0].get_ydata().tolist()) == ("pulse", [3, 1, 2])


def test_a_long_signal_keeps_its_spikes():
    signal = np.zeros((300_000, 1))
    signal[123_457], signal[123_458] = 5, -7
    points = plot.sources(signal).axes[0].lines[0].get_xydata().tolist()
    assert len(points) < 5000
    assert [point for point in points if point[1]] == [[123_457, 5], [123_458, -7]]


def test_slices_share_one_scale_about_zero():
    tensor = cumulant(FRAME, 4)
    images = [ax.images[0] for ax in plot.cumulant_slices(tensor).axes[:3]]
    largest = tensor.diagonal().max()
    for index, image in enumerate(images):
        assert_array_equal(image.get_array(), tensor.to_dense()[:, :, index, index])
        assert image.get_clim() == (-largest, largest)
    chosen = plot.cumulant_slices(tensor, [(0, "=1+1")]).axes[0].images[0]
    assert_array_equal(chosen.get_array(), tensor[0, 2])


@pytest.mark.parametrize(
    "draw", [plot.sources, lambda x: plot.cumulant_slices(cumulant(x, 3), [0])]
)
def test_names_stay_text(draw):
    svg = draw(FRAME)._repr_svg_()
    assert all(name.replace("<", "&lt;").replace(">", "&gt;") in svg for name in HOSTILE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.sources(np.ones((5, 40))), "with which="),
        (lambda: plot.sources(FRAME, times=[1]), "1500 samples"),
        (lambda: plot.cumulant_slices(cumulant(FRAME, 1)), "order 1"),
        (lambda: plot.cumulant_slices(cumulant(FRAME, 4), [0]), "2 variables for each"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
