"""The one rule for what counts as the same post: repeats, retweets and copies that differ only in their links."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

_RETWEET = re.compile(r"(?:\s*rt @\w+:?)+")
_LINK = re.compile(r"https?://\S+")
OPENING = 60  # characters of a key; a retweet that was cut at 140 keeps more, unless it is mostly links


def post_key(text: str) -> str:
    """A post without its letter case, spacing, retweet prefix and links. One that is only a link keeps it."""
    text = unicodedata.normalize("NFKC", text).casefold()
    body = text[prefix.end() :] if (prefix := _RETWEET.match(text)) else text
    return " ".join(_LINK.sub(" ", body).split() or body.split())


def name_key(name: str) -> str:
    """A target or a group without its letter case and spacing."""
    return " ".join(name.casefold().split())


class Fingerprint(NamedTuple):
    """Enough to know a post again, without its words.

    A cut retweet is the same as any post with its opening. Whole posts that only begin alike stay apart.
    """

    whole: str
    opening: str
    cut: bool


def fingerprint(text: str) -> Fingerprint:
    key = post_key(text)
    cut = len(key) > OPENING and key.endswith("...") and bool(_RETWEET.match(text[:200].casefold()))
    return Fingerprint(_digest(key), _digest(key[:OPENING]), cut)


def shared_keys(texts: Iterable[str]) -> list[str]:
    """A short key for each text, which the copies of one post share, cut retweets included."""
    prints = [fingerprint(text) for text in texts]
    cut = {one.opening for one in prints if one.cut}
    return [one.opening if one.opening in cut else one.whole for one in prints]


class PostIndex:
    """Finds posts again among known ones. Targets must match too, where both sides have them."""

    def __init__(self, prints: Iterable[Fingerprint], targets: Sequence[str] | None = None) -> None:
        self.has_targets = targets is not None
        self._rows: dict[tuple[str, str, str | None], int] = {}
        for row, one in enumerate(prints):
            keys = [("whole", one.whole), ("cut" if one.cut else "opening", one.opening)]
            for target in [None, name_key(targets[row])] if targets else [None]:
                for kind, key in keys:
                    self._rows.setdefault((kind, key, target), row)

    @classmethod
    def of(cls, texts: Iterable[str], targets: Sequence[str] | None = None) -> "PostIndex":
        return cls(map(fingerprint, texts), targets)

    def find(self, texts: Iterable[str], targets: Iterable[str] | None = None) -> list[int]:
        """For each text, the row of a known post that is the same, or -1."""
        names = map(name_key, targets) if targets is not None and self.has_targets else repeat(None)
        return [self._find(fingerprint(text), name) for text, name in zip(texts, names, strict=False)]

    def _find(self, one: Fingerprint, target: str | None) -> int:
        row = self._rows.get(("whole", one.whole, target), self._rows.get(("cut", one.opening, target), -1))
        return self._rows.get(("opening", one.opening, target), -1) if row < 0 and one.cut else row


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=8).hexdigest()
