import numpy as np
import pytest

from segre import boltzmann, decompose, gaussian, ica

RNG = np.random.default_rng(0)
X = RNG.exponential(size=(300, 5)) @ RNG.normal(size=(5, 5))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: decompose.cp(RNG.normal(size=(4, 4, 4)), 3, max_iterations=1, rng=0),
        lambda: ica.jade(X, max_iterations=1),
        lambda: gaussian.fit_factor_analysis(X, 2, max_iterations=1),
        lambda: boltzmann.fit_ising(X.mean(axis=0) < X, max_iterations=1),
    ],
)
def test_every_family_reports_no_convergence_alike_and_at_the_callers_line(fit):
    with pytest.warns(RuntimeWarning) as caught:
        assert not fit().converged
    assert any("did not converge in 1 iterations; raise max_it" in str(w.message) for w in caught)
    assert {(w.filename, w.lineno) for w in caught} == {(__file__, fit.__code__.co_firstlineno)}
