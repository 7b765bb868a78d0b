import pickle
import random

import numpy as np
import pytest

from dimred_gpu._text import vocabulary
from dimred_gpu._text.vocabulary import Vocabulary


def random_words(rng, n):
    letters = ["a", "b", "\0", " ", "é", "中", "\uffff", "😀", "abcdefgh"]
    return list(dict.fromkeys("".join(rng.choices(letters, k=rng.randrange(6))) for _ in range(n)))


@pytest.mark.parametrize("n", [0, 1, 30, 2000, 40000])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_vocabulary_acts_as_a_list_of_its_words(n, is_compiled, monkeypatch):
    monkeypatch.setattr(vocabulary, "worth_loading", lambda size: is_compiled)
    rng = random.Random(n)
    first, second = random_words(rng, n), random_words(rng, 300)
    ours = pickle.loads(pickle.dumps(Vocabulary.from_arrays(*Vocabulary.of(first).to_arrays())))
    assert (len(ours), ours.to_list()) == (len(first), first)
    assert ours.take(ours.sorted_order()).to_list() == sorted(first)
    assert ours.positions(Vocabulary.of(second)).tolist() == [first.index(w) if w in first else -1 for w in second]
    both, places = ours.union(Vocabulary.of(second))
    assert both.to_list() == list(dict.fromkeys(first + second))
    assert both.take(places).to_list() == second
    assert ours.to_list() == first


@pytest.mark.parametrize("offsets", [[], [1, 3], [0, 4], [0, 2, 1, 3]])
def test_damaged_offsets_are_refused(offsets):
    with pytest.raises(ValueError, match="offsets"):
        Vocabulary.from_arrays(np.zeros(3, np.uint8), np.array(offsets, np.int64))
