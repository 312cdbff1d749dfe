"""Hypothesis strategies for models with hidden variables."""

from hypothesis import strategies as st

from segre._core.arrays import Floats
from segre.latent import HiddenMarkovModel, LatentClassModel, TopicModel
from segre.testing.strategies._arguments import Count, Number, built, drawn_count, drawn_number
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
    n_variables: Count = 3,
    n_states: Count = 2,
    *,
    well_conditioned: bool = False,
) -> LatentClassModel:
    """Models that may have zeros and equal classes.

    A strategy for `n_states` is drawn from for each variable. If `well_conditioned`, so are the
    profiles, as in `stochastic_matrices`, and the weights are within a factor of 3. Examples shrink
    towards equal weights.
    """
    k = drawn_count(draw, n_classes, "n_classes")
    n = drawn_count(draw, n_variables, "n_variables")
    widths = [drawn_count(draw, n_states, "n_states") for _ in range(n)]
    profiles = [draw(stochastic_matrices(k, w, well_conditioned=well_conditioned)) for w in widths]
    return built(draw, LatentClassModel, _weights(draw, k, well_conditioned), profiles)


@st.composite
def hidden_markov_models(
    draw: st.DrawFn, n_states: Count = 2, n_symbols: Count = 2, *, well_conditioned: bool = False
) -> HiddenMarkovModel:
    """Models that may have forbidden moves, unless `well_conditioned` as `latent_class_models`."""
    k = drawn_count(draw, n_states, "n_states")
    transitions = draw(stochastic_matrices(k, well_conditioned=well_conditioned))
    emissions = draw(
        stochastic_matrices(
            k, drawn_count(draw, n_symbols, "n_symbols"), well_conditioned=well_conditioned
        )
    )
    return built(
        draw, HiddenMarkovModel, _weights(draw, k, well_conditioned), transitions, emissions
    )


@st.composite
def topic_models(
    draw: st.DrawFn,
    n_topics: Count = 2,
    n_words: Count = 4,
    *,
    concentration: Number = 0.0,
    well_conditioned: bool = False,
) -> TopicModel:
    """Mixtures, or LDA at a positive `concentration`; otherwise as `latent_class_models`."""
    k = drawn_count(draw, n_topics, "n_topics")
    topics = draw(
        stochastic_matrices(
            k, drawn_count(draw, n_words, "n_words"), well_conditioned=well_conditioned
        )
    )
    total = drawn_number(draw, concentration, "concentration")
    return built(draw, TopicModel, _weights(draw, k, well_conditioned), topics, concentration=total)
