import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from stancemoe_hf.study.classical import CLASSIFIERS, fit_classical
from tests.encoders import ROWS

POSTS = [(row["text"], row["label"]) for row in ROWS]


def accuracy(name, data):
    return np.mean(fit_classical(name, data, 0).test_logits.argmax(1) == data.ids(data.test))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_learns_and_gives_finite_logits(name, data_of):
    data = data_of([(f"{text[:40]} {word}", word) for text, _ in POSTS[:80] for word in ("yes", "no", "perhaps")])
    result = fit_classical(name, data, 0)
    assert result.validation_logits.shape == (90, 3)
    assert not result.diverged
    assert accuracy(name, data) > 0.9


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_word_counts_for_one_target_and_against_another(name, data_of):
    sides = ("bridge", "ferry")
    rows = [
        (f"keep the {side} {n}", str(side == target), target) for n in range(12) for side in sides for target in sides
    ]
    assert accuracy(name, data_of(rows)) == 1


def test_arabic_vowel_marks_change_nothing(data_of):
    plain = [(f"{word} الجسر {n}", word) for n in range(8) for word in ("نؤيد", "نرفض")]
    marked = plain[:12] + [("\u064e".join(text), label) for text, label in plain[12:]]
    assert accuracy("lr", data_of(marked)) == 1
    np.testing.assert_allclose(*(fit_classical("lr", data_of(rows), 0).test_logits for rows in (plain, marked)))


def test_held_out_rows_do_not_shape_the_model(data_of):
    data = data_of(POSTS)
    other = replace(data, posts=replace(data.posts, texts=["new words here"] * 90 + data.posts.texts[90:]))
    np.testing.assert_allclose(*(fit_classical("mnb", x, 0).test_logits for x in (data, other)))
    np.testing.assert_allclose(
        *(fit_classical("mnb", x, 0).validation_logits for x in (data, replace(data, test=None)))
    )


def test_one_huge_post_takes_little_memory(data_of):
    data = data_of([("a very long post " * 500_000, "a"), *[(f"post {n}", "ab"[n % 2]) for n in range(40)]])
    tracemalloc.start()
    fit_classical("lr", data, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
