"""Line up the rows of the people whom all holders have. Who they are is a disclosure.

A kind calls `alignment_terms` in its `terms`, and `align` at each holder in its `run`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import msgpack
import numpy as np

from epsiledger.analytics_backends.sources.fetched_columns import picked
from epsiledger.errors import QueryRefused
from epsiledger.texts import listed
from epsiledger.workflows.parties.held import Rows
from epsiledger.workflows.parties.party import Party
from epsiledger.workflows.psi.blocks import Positions
from epsiledger.workflows.psi.ids import Ids, digests
from epsiledger.workflows.psi.members import Method, agreed_key, members, traffic
from epsiledger.workflows.settings import Setting


@dataclass(frozen=True, repr=False)
class Alignment:
    """Place i is the same person at every holder. The order is random."""

    rows: Positions  # this holder's row of each person
    ids: list[str]  # normalised

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class AlignmentTerms:
    learns: dict[str, str]  # by each holder
    disclosures: tuple[str, ...]
    assumptions: tuple[str, ...]
    bytes: int | None  # at most about, where the policy gives the populations' sizes


def align(
    party: Party,
    holders: Sequence[str],
    rows: Rows,
    *,
    method: Method = "kkrt",
    ignore_case: bool = False,
) -> Alignment:
    """One person more or less, at any of the holders, adds or removes at most one aligned row."""
    own = own_people(rows, ignore_case)
    blocks = digests(own.ids, agreed_key(party.peers, holders))
    shared = members(party.peers, holders, blocks, method, party.progress)
    return Alignment(own.rows[shared], [own.ids[place] for place in shared.tolist()])


def own_people(rows: Rows, ignore_case: bool) -> Alignment:
    """Of one holder alone."""
    ids = Ids.of(rows.people, ignore_case)
    chosen = one_row_each(rows, ids)
    return Alignment(chosen, [ids.texts[place] for place in ids.of_rows[chosen].tolist()])


def one_row_each(rows: Rows, ids: Ids) -> Positions:
    """An id that two people share once it is normalised gets no row. Were one of them to stand for
    both, removing that one would swap a row for another, which is twice the sensitivity."""
    named = np.flatnonzero(ids.of_rows >= 0)
    is_single = np.bincount(ids.of_rows[named])[ids.of_rows[named]] == 1
    groups: dict[int, list[int]] = defaultdict(list)
    several = named[~is_single]
    for row, place in zip(several.tolist(), ids.of_rows[several].tolist(), strict=True):
        groups[place].append(row)
    packer, columns = msgpack.Packer(default=str), (rows.people, *rows.columns.values())
    cells = dict(
        zip(
            several.tolist(),
            zip(*(picked(each, several) for each in columns), strict=True),
            strict=True,
        )
    )

    def drawn(group: list[int]) -> int:
        """Each is as likely, as the least or the first would not be. The draw follows from this
        person's rows alone, so it repeats, and is unrelated to another party's."""
        packed = sorted((packer.pack(cells[row]), row) for row in group)
        digest = blake2b(b"".join([content for content, _ in packed]), digest_size=8).digest()
        return packed[int.from_bytes(digest) % len(packed)][1]

    chosen = [
        drawn(group) for group in groups.values() if len({rows.people[row] for row in group}) == 1
    ]
    return np.concatenate([named[is_single], np.array(chosen, np.intp)])


def check_matchable(setting: Setting, sql: Mapping[str, str]) -> None:
    """`sql` has each holder's."""
    if len(sql) < 2:
        raise QueryRefused(
            "Matching people needs at least two parties that bring a dataset.",
            "List them under `parties`, as `PARTY: DATASET`.",
        )
    for holder, text in sql.items():
        if not setting.rows_plan(holder, text).has_ids:
            raise QueryRefused(
                f"The rows of {holder} have no person column, so they cannot be matched.",
                "Use a dataset whose policy names its `person`.",
            )


def usual_size(setting: Setting) -> int | None:
    """As many ids as a holder can have, if the policy tells."""
    return max(each.size or 0 for each in setting.populations.values()) or None


def alignment_terms(
    setting: Setting, sql: Mapping[str, str], method: Method = "kkrt"
) -> AlignmentTerms:
    """`sql` has each holder's, in the order of `align`'s `holders`."""
    check_matchable(setting, sql)
    first, *others = holders = list(sql)
    everyone = listed(holders)
    exactly = f"Exactly whom {everyone} {'both' if len(others) == 1 else 'all'} have"
    learns = dict.fromkeys(others, f"{exactly}, and how many ids {first} has.")
    learns[first] = f"{exactly}, and how many ids {listed(others)} brought."
    disclosures = [
        f"{everyone} each learn exactly which of their own people are shared, and which are not.",
        f"How many ids each of {everyone} has, and how many they share, shows in the sizes of "
        "their messages, to the gateway too.",
    ]
    if len(others) > 1:
        steps = ", then which of those ".join(f"{other} has" for other in others[:-1])
        on_the_way = f"which of its people {steps}, whether or not {others[-1]} has them"
        learns[first] += f" On the way, {on_the_way}."
        disclosures.append(f"{first} also learns {on_the_way}. No other partial overlap is shown.")
    size = usual_size(setting)
    return AlignmentTerms(
        learns={holder: learns[holder] for holder in holders},
        disclosures=tuple(disclosures),
        assumptions=(
            "Each party matches only the ids that it has. One that adds guesses learns whether "
            "the others have those people.",
        ),
        bytes=size and traffic(len(holders), size, method),
    )
