"""Hypothesis strategies for models with hidden variables."""

from hypothesis import strategies as st

from segre._core.arrays import Floats
from segre.latent import HiddenMarkovModel, LatentClassModel, TopicModel
from segre.testing.strategies._arguments import Count, drawn, drawn_count
from segre.testing.strategies._markov import stochastic_matrices
from segre.testing.strategies._tensors import tensors


def _weights(draw: st.DrawFn, size: int, well_conditioned: bool) -> Floats:
    entries = st.integers(10, 30) if well_conditioned else st.integers(0, 20)
    weights = draw(tensors((size,), elements=entries.map(float)))
    weights += not weights.any()
    return weights / float(weights.sum())


@st.composite
def latent_class_models(
    draw: st.DrawFn,
    n_classes: Count = 2,
    n_items: Count = 3,
    n_states: Count = 2,
    *,
    well_conditioned: bool = False,
) -> LatentClassModel:
    """Models that may have zeros and equal classes.

    A strategy for `n_states` is drawn from for each item. If `well_conditioned`, so are the
    profiles, as in `stochastic_matrices`, and the weights are within a factor of 3. Examples shrink
    towards equal weights.
    """
    k = drawn_count(draw, n_classes, "n_classes")
    profiles = stochastic_matrices(k, n_states, well_conditioned=well_conditioned)
    items = range(drawn_count(draw, n_items, "n_items"))
    return LatentClassModel(_weights(draw, k, well_conditioned), [draw(profiles) for _ in items])


@st.composite
def hidden_markov_models(
    draw: st.DrawFn, n_states: Count = 2, n_symbols: Count = 2, *, well_conditioned: bool = False
) -> HiddenMarkovModel:
    """Models that may have forbidden moves, unless `well_conditioned` as `latent_class_models`."""
    k = drawn_count(draw, n_states, "n_states")
    transitions = draw(stochastic_matrices(k, well_conditioned=well_conditioned))
    emissions = draw(stochastic_matrices(k, n_symbols, well_conditioned=well_conditioned))
    return HiddenMarkovModel(_weights(draw, k, well_conditioned), transitions, emissions)


@st.composite
def topic_models(
    draw: st.DrawFn,
    n_topics: Count = 2,
    n_words: Count = 4,
    *,
    concentration: float | st.SearchStrategy[float] = 0.0,
    well_conditioned: bool = False,
) -> TopicModel:
    """Mixtures, or LDA at a positive `concentration`; otherwise as `latent_class_models`."""
    k = drawn_count(draw, n_topics, "n_topics")
    topics = draw(stochastic_matrices(k, n_words, well_conditioned=well_conditioned))
    total: float = drawn(draw, concentration)
    return TopicModel(_weights(draw, k, well_conditioned), topics, concentration=total)
