import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stancemoe_hf import Columns, StanceMoEError
from stancemoe_hf.data.splits import read_data
from stancemoe_hf.fitting.recipe import load_recipe
from tests.encoders import ROWS

RECIPE = load_recipe("paper", folds=4)
POSTS = pd.DataFrame(ROWS)


def test_folds_are_stratified_and_files_are_joined():
    data = read_data([POSTS[:100], POSTS[100:]], None, Columns(), RECIPE.folds, RECIPE.seed)
    assert data.posts.texts == list(POSTS.text)
    assert (pd.crosstab(data.folds, np.array(data.posts.labels)) == 20).all(axis=None)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 10_000))
def test_repeats_and_groups_never_cross_folds(seed):
    random = np.random.default_rng(seed)
    repeats = POSTS.sample(15, random_state=seed)
    frame = pd.concat([POSTS, repeats.assign(text=" " + repeats.text.str.upper())], ignore_index=True)
    frame["author"] = random.integers(120, size=len(frame))
    frame["fold"] = read_data(frame, None, Columns(group="author"), RECIPE.folds, RECIPE.seed).folds
    for key in (frame.author, frame.text.str.strip().str.casefold()):
        assert frame.fold.groupby(key).nunique().max() == 1


def test_test_rows_are_taken_out_of_training():
    data = read_data(POSTS[:200], POSTS[195:], Columns(), RECIPE.folds, RECIPE.seed)
    assert (len(data.posts), len(data.test)) == (195, 45)
    assert [reason for _, reason in data.posts.skipped] == ["also in the test rows, so not trained on"] * 5


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (POSTS.assign(label="same"), {}, "only the label 'same'"),
        (POSTS[:60].assign(label=POSTS.text), {}, "free text"),
        (POSTS.assign(label=["Nuetral"] * 2 + list(POSTS.label[2:])), {}, "'Nuetral' has 2 .* --folds 2"),
        (POSTS.assign(site=["a", "b", "c"] * 80), {"group": "site"}, "only 3 groups.* --folds 3"),
        (
            POSTS.assign(site=POSTS.text.where(POSTS.label != "Neutral", "x")),
            {"group": "site"},
            "All rows of 'Neutral'",
        ),
    ],
)
def test_data_that_cannot_work_is_refused_with_the_fix(frame, options, message):
    with pytest.raises(StanceMoEError, match=message):
        read_data(frame, None, Columns(**options), RECIPE.folds, RECIPE.seed)
