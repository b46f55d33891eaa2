import itertools
import random
from collections import Counter

import pytest

from feedline.testing.pairs import ROOM, cover


@pytest.mark.parametrize("seed", range(5))
def test_every_pair_that_any_offer_holds_is_owed_by_exactly_one_case(seed):
    draw, sizes = random.Random(seed), {"augmentation": 20, "target": 6, "padding": 3}
    plugins = [(kind, str(n)) for kind, size in sizes.items() for n in range(size)]
    settings = [("mode", "train"), ("mode", "eval"), ("renderer", "a"), ("renderer", "b")]
    offers = {str(n): [("format", str(n % 3)), *settings, *draw.sample(plugins, draw.randrange(30))] for n in range(5)}
    owed = Counter()
    for name, values, pairs in cover(offers, "train"):
        taken = Counter(dimension for dimension, _ in values)
        assert set(values) <= set(offers[name]) and all(taken[each] <= ROOM[each] for each in taken)
        assert taken["format"] == taken["mode"] == taken["renderer"] == 1
        assert all(set(pair) <= set(values) for pair in pairs)
        assert ("mode", "train") in values or all(("mode", "eval") in pair for pair in pairs)
        owed.update(map(frozenset, pairs))
    wanted = {frozenset((a, b)) for o in offers.values() for a, b in itertools.combinations(o, 2) if a[0] != b[0]}
    assert owed == Counter(wanted)
