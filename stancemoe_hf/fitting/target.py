"""A target for data that name none. An entailment encoder does far better with a claim to weigh, even a rough one."""

import re
from collections import Counter

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

SIDE = re.compile(r"(?:pro|anti)[\s_-]+(\w.*)", re.IGNORECASE)
WORD = re.compile(r"(?<![#@/\w])[^\W\d_]{3,30}\b(?!['’]t)")  # no hashtags, mentions, addresses or the "don" of "don't"
FILLER = ENGLISH_STOP_WORDS | {"people", "just", "like", "think", "know", "want", "http", "https", "amp"}
MIN_SHARE = 0.1  # of the posts. A rarer word is not their subject, and might be private.


def guess_target(texts: list[str], labels: list[str]) -> str | None:
    """The side in a label such as Pro-Ferry, or else the word that most posts share. No post's label is read."""
    for label in labels:
        if side := SIDE.fullmatch(label):
            return side[1]
    posts = [[word for word in WORD.findall(text[:2000]) if word.lower() not in FILLER] for text in texts]
    counts = Counter(word for post in posts for word in dict.fromkeys(map(str.lower, post)))
    for commonest, count in counts.most_common(1):
        if count >= max(3, MIN_SHARE * len(texts)):
            return Counter(word for post in posts for word in post if word.lower() == commonest).most_common(1)[0][0]
    return None
