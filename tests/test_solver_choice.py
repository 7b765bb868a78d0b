"""Which solver "auto" takes, over a grid of shapes, for a processor and for both kinds of card."""

from itertools import product

import pytest

from dimred_gpu._backend.tuning import CONSUMER_CARD, CPU, DATA_CENTRE_CARD
from dimred_gpu._solvers.costs import Problem, covariance
from dimred_gpu._solvers.routes import ranked

DEVICES = pytest.mark.parametrize("tuning", [CPU, DATA_CENTRE_CARD, CONSUMER_CARD], ids=["cpu", "centre", "consumer"])
ROWS = [100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000]
WIDTHS = [16, 128, 256, 1_024, 4_096, 30_000]


def first(tuning, rows, width, k, single=True, stored=None):
    return ranked(Problem(rows, width, stored or rows * width, bool(stored), single, k, tuning), 2e10)[0]


@DEVICES
@pytest.mark.parametrize("single", [False, True])
def test_dense_grid(tuning, single):
    for rows, width, k in product(ROWS, WIDTHS, [2, 12, 100, None]):
        if rows * width > 4e9 or (k or 0) > min(rows, width) or (k is None and min(rows, width) > 10_000):
            continue
        choice, case = first(tuning, rows, width, k, single), (rows, width, k)
        assert choice != "full", case  # it does several times the arithmetic of the others
        if rows >= width and (k is None or width <= 256):
            assert choice == "covariance_eigh", case
        if k is None and 8 * rows <= width:
            assert choice == "gram_eigh", case
        if k and k <= 12 and min(rows, width) >= 10_000:
            assert choice == "lanczos", case


@DEVICES
@pytest.mark.parametrize(("rows", "width"), [(11_000, 60_000), (1_000_000, 100_000)])
def test_words_take_lanczos(tuning, rows, width):
    assert first(tuning, rows, width, 100, stored=120 * rows) == "lanczos"


@pytest.mark.parametrize(("rows", "width", "stored"), [(500, 2_000, 13_000), (5_000, 500, 90_000)])
def test_a_few_components_of_a_small_sparse_matrix_take_lanczos(rows, width, stored):
    assert first(CPU, rows, width, 5, single=False, stored=stored) == "lanczos"


def test_lanczos_is_not_risked_for_a_share_where_it_would_gain_little():
    assert ranked(Problem(8_000, 600, 4_800_000, False, False, 16, CPU, is_share=True), 2e10)[0] == "covariance_eigh"


def test_a_consumer_card_is_charged_for_float64():
    def slowdown(card):
        double, single = (covariance(Problem(10**6, 1024, 1024 * 10**6, False, s, 8, card)) for s in (False, True))
        return double.seconds / single.seconds

    assert slowdown(DATA_CENTRE_CARD) < 2 < 16 < slowdown(CONSUMER_CARD)


def test_nothing_fits():
    assert ranked(Problem(1000, 1000, 10**6, False, True, 5, CPU), 1000) == []
