"""The votes of several coders on each post."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from .spelling import is_missing
from .table import Row, Table

Votes = dict[str, str]  # Each coder's label. A coder who gave none is absent.


def row_votes(table: Table, chosen: dict[str, int], row: Row) -> Votes:
    """The votes in one row, given the result of `choose_columns`. Without a coder column, a column is a coder."""
    coder = row.text(chosen["coder"]).strip() if "coder" in chosen else None
    cells = {coder or table.columns[i]: row.text(i) for role, i in chosen.items() if role.startswith("label")}
    return {name: cell for name, cell in cells.items() if not is_missing(cell)}


def gather_votes(posts: Iterable[Hashable], votes: Iterable[Votes]) -> dict[int, Votes]:
    """Join rows of one vote each into the votes on each post, filed under the index of its first row.

    A coder's second vote on a post goes to a second copy of it, since a corpus may hold a text twice.
    Coders are put in the order of their names, so that the order of the rows decides no tie.
    """
    times: Counter[Hashable] = Counter()
    first_rows: dict[Hashable, int] = {}
    gathered: dict[int, Votes] = {}
    for row, (post, vote) in enumerate(zip(posts, votes, strict=True)):
        times[post, *vote] += 1
        gathered.setdefault(first_rows.setdefault((post, times[post, *vote]), row), {}).update(vote)
    return {row: dict(sorted(vote.items())) for row, vote in gathered.items()}


def majority(votes: Votes) -> str:
    """The label with the most votes. In a tie, that of the first coder who chose one of the tied labels."""
    return Counter(votes.values()).most_common(1)[0][0]


def describe_ties(votes: Sequence[Votes]) -> str | None:
    leaders = (Counter(vote.values()).most_common(2) for vote in votes)
    ties = sum(len(top) == 2 and top[0][1] == top[1][1] for top in leaders)
    if not ties:
        return None
    return f"The coders' votes are tied on {ties:,} of {len(votes):,} posts. There the first coder decides the label."
