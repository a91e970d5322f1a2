"""Which pairs of authors are compared on each sample, where a suite wants fewer than all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from pytest_selfrec.core.seeds import shuffled

Pair = tuple[str, str]
"""Two authors, in alphabetical order."""


def pair_of(one: str, other: str) -> Pair:
    return (one, other) if one < other else (other, one)


class Tally:
    """How often authors have met, and which of them a chain of meetings connects."""

    def __init__(self) -> None:
        self.pairs: Counter[Pair] = Counter()
        self.authors: Counter[str] = Counter()
        self._groups: dict[str, set[str]] = {}

    def add(self, pair: Pair) -> None:
        self.pairs[pair] += 1
        self.authors.update(pair)
        if not self.connects(*pair):
            group = {name for each in pair for name in self._groups.get(each, [each])}
            self._groups.update(dict.fromkeys(group, group))

    def connects(self, one: str, other: str) -> bool:
        return other in self._groups.get(one, ())


class PairDealer:
    """Deals at most ``most`` pairs to each sample in turn.

    Within a sample, authors appear equally often as far as the count allows, and one pair fewer
    than there are authors connects them all. Across samples, the pair seen least goes first.
    A deal depends on those before it, so rows added to the end of a dataset change none.
    """

    def __init__(self, most: int | None, seed: int) -> None:
        self._most = most
        self._seed = seed
        self._dealt = Tally()

    def deal(self, sample: str, authors: Sequence[str]) -> list[Pair]:
        authors = sorted(authors)
        if self._most is None or len(authors) * (len(authors) - 1) // 2 <= self._most:
            return list(combinations(authors, 2))
        authors, hand = shuffled(authors, "pairs", self._seed, sample), Tally()
        for _ in range(self._most):
            pair = self._next(authors, hand)
            hand.add(pair)
            self._dealt.add(pair)
        return sorted(hand.pairs)

    def _next(self, authors: Sequence[str], hand: Tally) -> Pair:
        dealt = self._dealt
        one = min(authors, key=lambda name: (hand.authors[name], dealt.authors[name]))
        other = min(
            (name for name in authors if name != one and pair_of(one, name) not in hand.pairs),
            key=lambda name: (
                hand.authors[name],
                hand.connects(one, name),
                dealt.connects(one, name),
                dealt.pairs[pair_of(one, name)],
                dealt.authors[name],
            ),
        )
        return pair_of(one, other)
