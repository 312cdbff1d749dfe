import numpy as np
import pytest

from segre import InputError, plot
from segre.latent import LatentClassModel
from segre.plot._profiles import class_profiles

MODEL = LatentClassModel(
    [0.75, 0.25],
    [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]],
    names=["smokes", "income"],
    states=[["no", "yes"], ["$0", "$1_$2", "more"]],
    classes=["_a", "$b^$"],
)


def test_each_class_is_a_line_through_its_probabilities(tmp_path):
    figure = class_profiles(MODEL)
    plot.save(figure, tmp_path / "profiles.png")
    (ax,) = figure.axes
    np.testing.assert_allclose(ax.lines[1].get_ydata(), [0.8, np.nan, 0.1, 0.1, 0.8])
    assert [tick.get_text() for tick in ax.get_xticklabels()][::2] == [
        "smokes = yes",
        "income = $1_$2",
    ]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a (75%)", "$b^$ (25%)"]
    assert len(class_profiles(MODEL, "smokes").axes[0].get_xticks()) == 1


def test_bad_input():
    with pytest.raises(InputError, match="LatentClassModel"):
        class_profiles(np.eye(2))
    with pytest.raises(InputError, match="variables="):
        class_profiles(LatentClassModel([1], [[[0.5, 0.5]]] * 300))
