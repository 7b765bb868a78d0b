"""What the layers above need to know about a device's speed."""

from __future__ import annotations

from typing import NamedTuple


class Tuning(NamedTuple):
    """Rates are a second's work in float64. They only rank the solvers, so a factor of two hardly matters."""

    multiply_adds: float
    """In a matrix product."""
    float32_gain: float
    """How many times as fast a matrix product is in float32."""
    values_read: float
    sparse_products: float
    eigh_cubes: float
    """The side cubed of a matrix that is decomposed."""
    column_seconds: float
    """What eigh, QR and SVD take for each column however small the matrix is, since columns go in turn."""
    step_seconds: float
    """What a step of Lanczos takes besides its products."""
    block_width: int
    """The fewest vectors that Lanczos multiplies at once."""
    host_side: int
    """A square matrix up to this side is decomposed sooner on the host, its transfer included."""
    largest_eigh: float
    """The side beyond which eigh fails."""
    transposes_sparse: bool
    """Whether wide sparse data multiplies sooner by its transpose, whose lines differ greatly in length."""

    @property
    def has_fast_float64(self) -> bool:
        return self.float32_gain <= 2


# Timed on two cores.
CPU = Tuning(
    multiply_adds=8e10,
    float32_gain=2,
    values_read=1.3e9,
    sparse_products=8e9,
    eigh_cubes=1.3e10,
    column_seconds=2e-6,
    step_seconds=1.3e-4,
    block_width=8,
    host_side=0,
    largest_eigh=float("inf"),
    transposes_sparse=True,
)

# Both cards are estimated from data sheets (H100 and RTX 4090), and have not been timed.
DATA_CENTRE_CARD = Tuning(
    multiply_adds=1e13,
    float32_gain=1,
    values_read=1e11,
    sparse_products=3e11,
    eigh_cubes=4e11,
    column_seconds=2e-5,
    step_seconds=2e-3,
    block_width=16,
    host_side=256,
    largest_eigh=24_000,
    transposes_sparse=False,
)
CONSUMER_CARD = DATA_CENTRE_CARD._replace(
    multiply_adds=4e11, float32_gain=48, values_read=4e10, sparse_products=1e11, eigh_cubes=8e10, host_side=512
)
