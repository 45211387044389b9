"""Items of ratings.csv that were meant as one of those that the settings name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from teamsignals.core.errors import listing
from teamsignals.core.study import Study
from teamsignals.core.text import is_misspelling
from teamsignals.measure.labels import code_key


def misspelt_items(study: Study, named: Iterable[str]) -> Iterator[str]:
    """A sentence for each item that would be left out, though it is nearly one of those `named`.

    An item that some rater gave beside the one that it resembles is a question of its own.
    """
    asked: dict[str, set[tuple[str, str]]] = defaultdict(set)
    spelled = {}
    for rating in study.ratings:
        asked[code_key(rating.item)].add((rating.meeting, rating.rater))
        spelled[code_key(rating.item)] = rating.item
    wanted = {code_key(name): name for name in named}
    for key in sorted(asked.keys() - wanted.keys()):
        for other, meant in wanted.items():
            if is_misspelling(key, other) and asked[key].isdisjoint(asked.get(other, ())):
                meetings = listing(sorted({meeting for meeting, _ in asked[key]}))
                yield (
                    f"ratings.csv: the item {spelled[key]}, in {meetings}, would be left out. Did "
                    f"you mean {meant}? Spell it as the settings do, or give it a name less alike."
                )
                break
