"""Whether a corpus could be the labelled posts in another balance of stances, judged from their words.

A classifier learns to tell the corpus from the labelled posts. If the corpus is any mix of the labelled stances, it
cannot rank above every one of them, whatever the classifier learned. So the test needs no estimate of the balance.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.duplicates import post_key

MIN_POSTS = 20  # different ones, for a test
MAX_LABELLED = 1500  # of each stance
FOLDS = 5
CLEAR = 0.65  # the area under the ROC curve from which a difference counts
CRITICAL = 3.0  # standard errors above chance


class Likeness:
    def __init__(self, labelled: Sequence[str], gold: NDArray, corpus: Sequence[str]) -> None:
        random = np.random.default_rng(0)
        # A post on both sides, or twice on one, would be recognised and not judged.
        known = dict(zip(map(post_key, labelled), gold.tolist(), strict=True))
        keys = [post_key(text) for text in corpus]
        new = {key: place for place, key in enumerate(dict.fromkeys(key for key in keys if key not in known))}
        self.places = np.array([new.get(key, -1) for key in keys], dtype=int)
        self.testable = len(new) >= MIN_POSTS or (self.places < 0).sum() > len(keys) / 2
        self.corpus = self.labelled = self.gold = np.empty(0)
        if len(new) < MIN_POSTS:
            return
        texts, gold = list(known), np.array(list(known.values()))
        kept = np.concatenate([random.permutation(np.flatnonzero(gold == x))[:MAX_LABELLED] for x in np.unique(gold)])
        self.gold = gold[kept]
        ranks = _held_out_scores([*(texts[row] for row in kept), *new], self.gold, random)
        self.labelled, self.corpus = ranks[: len(kept)], ranks[len(kept) :]

    def differs(self, among: NDArray | None = None) -> bool:
        """Whether the corpus, or the posts that `among` marks, clearly rank above those of every labelled stance."""
        area, surprise = self.separation(among)
        return area >= CLEAR and surprise >= CRITICAL

    def separation(self, among: NDArray | None = None) -> tuple[float, float]:
        """The least area under the ROC curve against any stance, and the least Mann-Whitney z."""
        places = self.places if among is None else self.places[among]
        scores = self.corpus[np.unique(places[places >= 0])] if len(self.corpus) else self.corpus
        if len(scores) < MIN_POSTS // 2:
            return 0.5, 0.0
        found = []
        for stance in np.unique(self.gold):
            own = np.sort(self.labelled[self.gold == stance])
            area = (np.searchsorted(own, scores) + np.searchsorted(own, scores, "right")).mean() / (2 * len(own))
            error = np.sqrt((len(own) + len(scores) + 1) / (12 * len(own) * len(scores)))
            # A stance with a handful of posts could never reach significance, and must not veto the test.
            found.append(
                (0.5 + (area - 0.5) * (places >= 0).mean(), (area - 0.5) / error if len(own) >= 10 else np.inf)
            )
        areas, surprises = np.transpose(found)
        return float(areas.min()), float(surprises.min())


def _held_out_scores(texts: list[str], gold: NDArray, random: np.random.Generator) -> NDArray:
    """How much each post, the labelled ones first, looks like the corpus to a ridge regression that did not see it."""
    from scipy.optimize import nnls
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge

    # Characters stand in for words in scripts that have no spaces.
    words = TfidfVectorizer(
        token_pattern=r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+|[^\w\s]", sublinear_tf=True
    )
    features = words.fit_transform([text or "." for text in texts])
    stances = np.unique(gold, return_inverse=True)[1]
    kinds = np.concatenate([stances, np.full(len(texts) - len(gold), stances.max() + 1)])
    in_corpus, folds, scores = kinds == kinds[-1], np.empty(len(texts), dtype=int), np.empty(len(texts))
    folds[np.lexsort([random.random(len(texts)), kinds])] = np.arange(len(texts)) % FOLDS
    for fold in range(FOLDS):
        taught = folds != fold
        # The labelled posts are weighted to the corpus's balance, so that the regression learns what else differs.
        means = np.array([np.ravel(features[taught & (kinds == x)].sum(0)) for x in range(kinds[-1] + 1)])
        sizes = np.bincount(kinds[taught], minlength=kinds[-1] + 1).clip(1)
        mix = nnls((means[:-1] / sizes[:-1, None]).T, means[-1] / sizes[-1])[0] + 0.05
        weights = (np.append(mix / mix.sum(), 1) / sizes)[kinds[taught]] * min(len(gold), in_corpus.sum())
        model = Ridge(tol=1e-2).fit(features[taught], in_corpus[taught], weights)
        scores[~taught] = model.predict(features[~taught])
    return scores
