"""Tensor algebra and decompositions, with the signatures and results of TensorLy on NumPy."""

from segre.compat._tensorly_algebra import (
    cp_to_tensor,
    fold,
    mode_dot,
    unfold,
    unfolding_dot_khatri_rao,
)
from segre.compat._tensorly_cp import non_negative_parafac, parafac
from segre.compat._tensorly_tucker import tucker

__all__ = [
    "cp_to_tensor",
    "fold",
    "mode_dot",
    "non_negative_parafac",
    "parafac",
    "tucker",
    "unfold",
    "unfolding_dot_khatri_rao",
]
