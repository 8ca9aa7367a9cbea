import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf.data import Columns, read_posts
from stancemoe_hf.stats.agreement import compare_with_coders, krippendorff_alpha, tied
from stancemoe_hf.stats.coders import coder_agreement, describe_agreement


def counted(*coders):
    labels = sorted(set("".join(coders)) - {"."})
    return np.array([[votes.count(label) for label in labels] for votes in zip(*coders, strict=True)])


@pytest.mark.parametrize(
    ("coders", "alpha"),
    [
        (["0100000010", "1110010000"], 0.095),
        (["aabbdcccedda", "babbbccceddd"], 0.692),
        (["123321412...", "1233224125.3", ".3332342251.", "12332441251."], 0.743),
    ],
)
def test_alpha_on_the_worked_examples_of_krippendorff_2011(coders, alpha):
    assert krippendorff_alpha(counted(*coders)) == pytest.approx(alpha, abs=5e-4)


def test_alpha_equals_its_definition_by_pairs():
    counts = np.random.default_rng(0).poisson([1.5, 0.7, 0.3], (40, 3))
    units = [np.repeat(range(3), row) for row in counts if row.sum() > 1]
    votes = np.concatenate(units)
    observed = sum(sum(a != b for a, b in permutations(unit, 2)) / (len(unit) - 1) for unit in units) / len(votes)
    expected = np.mean([a != b for a, b in permutations(votes, 2)])
    assert krippendorff_alpha(counts) == pytest.approx(1 - observed / expected)


def test_alpha_is_undefined_without_variety_and_ties_need_two_leaders():
    assert np.isnan(krippendorff_alpha(counted("aab", "aa.")))
    assert tied(np.array([[1, 1, 0], [2, 1, 1], [0, 0, 1]])).tolist() == [True, False, False]


@pytest.mark.parametrize(("posts", "copies", "accuracy"), [(15, 1, 0.95), (200, 1, 0.8), (30, 5, 0.8)])
def test_the_interval_covers_a_model_that_is_one_more_coder(posts, copies, accuracy):
    rng, covered = np.random.default_rng(0), 0
    groups = np.repeat(np.arange(posts), copies)
    for _ in range(400):
        votes = (rng.integers(2, size=(posts, 1)) ^ (rng.random((posts, 4)) > accuracy))[groups]
        ones = votes[:, :3].sum(axis=1)
        result = compare_with_coders(np.column_stack([3 - ones, ones]), votes[:, 3], groups)
        covered += result.low <= 0 <= result.high
    assert covered >= 0.93 * 400


def test_figures_and_sentences():
    table = pd.DataFrame({"text": "a post", "Ann": [*"aabb"] * 10, "Bo": ["a", "b", "b", ""] * 10})
    posts = read_posts(table, Columns(label=["Ann", "Bo"]))
    figures = coder_agreement(posts, [*"cacb"] * 10)
    assert (figures["count"], figures["ties"], figures["posts_with_several_votes"]) == (2, 10, 30)
    assert (figures["coder_agreement"], figures["model_agreement"]) == pytest.approx((2 / 3, 1 / 6))
    assert "Ann" not in json.dumps(figures, allow_nan=False)
    assert "alpha is 0.34" in describe_agreement(figures) and "less than" in describe_agreement(figures)
    assert "unknown" in describe_agreement(coder_agreement(posts.take([3]), ["a"]))
    assert coder_agreement(read_posts(table, Columns(label="Ann"))) is None
