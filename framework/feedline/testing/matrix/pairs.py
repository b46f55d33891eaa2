"""Few cases that hold every pair of values. A value is a (dimension, name)."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from feedline.base.rng import stable_hash

Value = tuple[str, str]
Pair = tuple[Value, Value]

ROOM = {"format": 1, "mode": 1, "renderer": 1, "finish": 1, "source": 1, "augmentation": 10, "target": 2, "padding": 1}
"""How many values of each dimension one case holds. Chains are what keeps the cases few."""
MEETS = {"finish": ("format", "mode", "renderer", "target", "padding"), "source": ("format", "mode")}
"""The only dimensions that these two can affect."""
_ALWAYS = ("format", "renderer", "finish")


def pairs_in(values: Collection[Value]) -> set[Pair]:
    def count(a: str, b: str) -> bool:
        return a != b and b in MEETS.get(a, [b]) and a in MEETS.get(b, [a])

    return {(a, b) for a, b in itertools.combinations(sorted(values), 2) if count(a[0], b[0])}


def sample_of_steps(offers: Mapping[str, Sequence[Value]], count: int, seed: int) -> list[Pair]:
    """Pairs of augmentations that some offer holds. They are ranked by a hash, so a new plugin displaces only few."""
    steps = (sorted(value for value in offer if value[0] == "augmentation") for offer in offers.values())
    pairs = {pair for each in steps for pair in itertools.combinations(each, 2)}
    return sorted(pairs, key=lambda pair: stable_hash(seed, pair))[:count]


def cover(
    offers: Mapping[str, Sequence[Value]],
    main_mode: str,
    further: Collection[Pair] = (),
    exclusive: Collection[Value] = (),
) -> Iterator[tuple[str, list[Value], set[Pair]]]:
    """(offer, values, the pairs that no earlier case holds), until all pairs within any one offer are held.

    A case in another mode than the main one answers only for pairs with that mode, since evaluation turns steps off.
    Two `exclusive` values of one dimension share a case only as one of the `further` pairs.
    """
    partners: dict[Value, set[Value]] = defaultdict(set)
    for a, b in set(further).union(*map(pairs_in, offers.values())):
        partners[a].add(b)
        partners[b].add(a)

    def owed(values: Collection[Value], mode: Value) -> set[Pair]:
        pairs = itertools.combinations(sorted(values), 2)
        return {(a, b) for a, b in pairs if b in partners[a] and (mode[1] == main_mode or mode in (a, b))}

    def grow(offer: Sequence[Value], seed: set[Value], mode: Value) -> list[Value]:
        chosen = set(seed)
        while True:
            taken, counting = Counter(value[0] for value in chosen), chosen if mode[1] == main_mode else {mode}
            gains = {v: len(partners[v] & counting) for v in offer if v not in chosen and taken[v[0]] < ROOM[v[0]]}
            barred = {value[0] for value in chosen if value in exclusive}
            wanted = [v for v in gains if (gains[v] or v[0] in _ALWAYS) and not (v in exclusive and v[0] in barred)]
            if not wanted:
                return sorted(chosen)
            chosen.add(max(wanted, key=lambda v: (gains[v], len(partners[v]))))

    while first := max((v for v in sorted(partners) if partners[v]), key=lambda v: len(partners[v]), default=None):
        seed = {first, min(partners[first])}
        mode = next((value for value in seed if value[0] == "mode"), ("mode", main_mode))
        grown = {name: grow(offer, seed | {mode}, mode) for name, offer in offers.items() if seed <= set(offer)}
        best = max(grown, key=lambda name: len(owed(grown[name], mode)))
        pairs = owed(grown[best], mode)
        for a, b in pairs:
            partners[a].remove(b)
            partners[b].remove(a)
        yield best, grown[best], pairs
