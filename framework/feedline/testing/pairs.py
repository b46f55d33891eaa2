"""Few cases that hold every pair of values. A value is a (dimension, name)."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

Value = tuple[str, str]
Pair = tuple[Value, Value]

ROOM = {"format": 1, "mode": 1, "renderer": 1, "augmentation": 8, "target": 2, "padding": 1}
"""How many values of each dimension one case holds. Chains are what keeps the cases few."""


def pairs_in(values: Collection[Value]) -> set[Pair]:
    return {(a, b) for a, b in itertools.combinations(sorted(values), 2) if a[0] != b[0]}


def cover(offers: Mapping[str, Sequence[Value]], main_mode: str) -> Iterator[tuple[str, list[Value], set[Pair]]]:
    """(offer, values, the pairs that no earlier case holds), until all pairs within any one offer are held.

    A case in another mode than the main one answers only for pairs with that mode, since evaluation turns steps off.
    """
    partners: dict[Value, set[Value]] = defaultdict(set)
    for a, b in set().union(*map(pairs_in, offers.values())):
        partners[a].add(b)
        partners[b].add(a)

    def owed(values: Collection[Value], mode: Value) -> set[Pair]:
        return {(a, b) for a, b in pairs_in(values) if b in partners[a] and (mode[1] == main_mode or mode in (a, b))}

    def grow(offer: Sequence[Value], seed: set[Value], mode: Value) -> list[Value]:
        chosen = set(seed)
        while True:
            taken, counting = Counter(value[0] for value in chosen), chosen if mode[1] == main_mode else {mode}
            gains = {v: len(partners[v] & counting) for v in offer if v not in chosen and taken[v[0]] < ROOM[v[0]]}
            wanted = [v for v in gains if gains[v] or v[0] in ("format", "renderer")]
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
