import itertools
import random
from collections import Counter

import pytest

from feedline.testing.matrix.pairs import ROOM, cover, sample_of_steps


@pytest.mark.parametrize("seed", range(5))
def test_every_pair_that_any_offer_holds_is_owed_by_exactly_one_case(seed):
    draw, sizes = random.Random(seed), {"augmentation": 20, "target": 6, "padding": 3}
    plugins = [(kind, str(n)) for kind, size in sizes.items() for n in range(size)]
    settings = [("mode", "train"), ("mode", "eval"), ("renderer", "a"), ("renderer", "b")]
    settings += [("finish", "host"), ("finish", "device"), ("source", "a"), ("source", "b")]
    offers = {str(n): [("format", str(n % 3)), *settings, *draw.sample(plugins, draw.randrange(30))] for n in range(5)}
    owed, sample, exclusive = Counter(), sample_of_steps(offers, 15, seed), set(plugins[:4])
    assert len(set(sample)) == 15 and sample != sample_of_steps(offers, 15, seed + 1)
    for name, values, pairs in cover(offers, "train", sample, exclusive):
        taken = Counter(dimension for dimension, _ in values)
        assert set(values) <= set(offers[name]) and all(taken[each] <= ROOM[each] for each in taken)
        assert taken["format"] == taken["mode"] == taken["renderer"] == taken["finish"] == 1
        together = tuple(sorted(exclusive.intersection(values)))
        assert len(together) < 2 or together in sample
        assert all(set(pair) <= set(values) for pair in pairs)
        assert ("mode", "train") in values or all(("mode", "eval") in pair for pair in pairs)
        owed.update(map(frozenset, pairs))
    wanted = {frozenset((a, b)) for o in offers.values() for a, b in itertools.combinations(o, 2) if a[0] != b[0]}
    idle = [{"finish", "augmentation"}, *({"source", each} for each in ("renderer", "finish", *sizes))]
    wanted = {pair for pair in wanted if {dimension for dimension, _ in pair} not in idle}
    assert owed == Counter(wanted | set(map(frozenset, sample)))
