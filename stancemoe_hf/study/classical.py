"""Logistic regression, naive Bayes, a linear SVM and a random forest on TF-IDF. Nothing here needs torch."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from ..data.labelled import LabelledData
from ..store.run_record import FoldResult

TREES = 100
LONGEST = 10_000  # characters of a post; its letter n-grams take some 250 bytes for each
LOGISTIC_C = 5  # given as a factor of the rows' weights, since scikit-learn 1.10 renames the option
CLASSIFIERS: dict[str, Callable[[int], Any]] = {
    "lr": lambda seed: LogisticRegression(max_iter=1000),
    "mnb": lambda seed: MultinomialNB(alpha=0.1),
    "svm": lambda seed: LinearSVC(C=0.5, random_state=seed),
    "rf": lambda seed: RandomForestClassifier(TREES, random_state=seed),
}


def fit_classical(name: str, data: LabelledData, fold: int, seed: int = 0) -> FoldResult:
    """Fit "lr", "mnb", "svm" or "rf" to one fold. The vocabulary and the IDF come from its training rows alone."""
    parts = [posts for posts in (data.posts, data.test) if posts is not None]
    counts, seconds_a_post = _counts(
        tuple(text[:LONGEST] for posts in parts for text in posts.texts),
        tuple(target for posts in parts for target in posts.targets or ()),
    )
    start = time.perf_counter()
    training, validation = data.split(fold)
    posts_with = counts[training].getnnz(axis=0)
    counts = counts[:, posts_with >= min(2, posts_with.max())]
    tfidf = TfidfTransformer(sublinear_tf=True)
    gold, model = data.ids(data.posts)[training], CLASSIFIERS[name](seed)
    weights = compute_sample_weight("balanced", gold) * (LOGISTIC_C if name == "lr" else 1)
    model.fit(tfidf.fit_transform(counts[training]), gold, sample_weight=weights)
    result = FoldResult(_logits(model, tfidf.transform(counts[validation])))
    trained, share = time.perf_counter(), seconds_a_post / data.fold_count
    result.train_seconds = trained - start + share * len(data.posts)
    if data.test is not None:
        result.test_logits = _logits(model, tfidf.transform(counts[len(data.posts) :]))
        result.predict_seconds = time.perf_counter() - trained + share * len(data.test)
    return result


@lru_cache(maxsize=1)
def _counts(texts: tuple[str, ...], targets: tuple[str, ...]) -> tuple[csr_matrix, float]:
    """Counting learns nothing from other rows and costs more than fitting, so all folds and classifiers share it."""
    start = time.perf_counter()
    # Without strip_accents, Arabic's optional vowel marks would split words. Letter n-grams see past its affixes.
    words = CountVectorizer(strip_accents="unicode", token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2))
    letters = CountVectorizer(strip_accents="unicode", analyzer="char_wb", ngram_range=(2, 5))
    counts = hstack([words.fit_transform(texts), letters.fit_transform(texts)], format="csr")
    if len(set(targets)) > 1:
        counts = hstack([counts, _by_target(counts, targets)], format="csr")
    return counts, (time.perf_counter() - start) / len(texts)


def _by_target(counts: csr_matrix, targets: tuple[str, ...]) -> csr_matrix:
    """A column for each n-gram with each target, so that a word can count for one target and against another."""
    cells = counts.tocoo()
    target_ids = np.unique(targets, return_inverse=True)[1]
    columns = np.unique(target_ids[cells.row] * counts.shape[1] + cells.col, return_inverse=True)[1]
    return csr_matrix((cells.data, (cells.row, columns)), shape=(len(targets), columns.max() + 1))


def _logits(model: Any, features: csr_matrix) -> NDArray:
    if isinstance(model, MultinomialNB):
        return model.predict_log_proba(features)
    if isinstance(model, RandomForestClassifier):  # one more vote for each class keeps the logarithm finite
        return np.log((TREES * model.predict_proba(features) + 1) / (TREES + model.n_classes_))
    values = model.decision_function(features)
    return np.column_stack([-values, values]) / 2 if values.ndim == 1 else values
