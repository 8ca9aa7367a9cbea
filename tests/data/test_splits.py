import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stancemoe_hf import Columns, StanceMoEError
from stancemoe_hf.data.splits import read_data
from tests.encoders import ROWS

POSTS = pd.DataFrame(ROWS)


def test_folds_are_stratified_and_files_are_joined():
    data = read_data([POSTS[:100], POSTS[100:]], None, Columns(), 4, 42)
    assert data.posts.texts == list(POSTS.text)
    assert (pd.crosstab(data.folds, np.array(data.posts.labels)) == 20).all(axis=None)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 10_000))
def test_repeats_and_groups_never_cross_folds(seed):
    random = np.random.default_rng(seed)
    repeats = POSTS.sample(15, random_state=seed)
    frame = pd.concat([POSTS, repeats.assign(text=" " + repeats.text.str.upper())], ignore_index=True)
    frame["author"] = random.integers(120, size=len(frame))
    frame["fold"] = read_data(frame, None, Columns(group="author"), 4, 42).folds
    for key in (frame.author, frame.text.str.strip().str.casefold()):
        assert frame.fold.groupby(key).nunique().max() == 1


def test_test_rows_are_taken_out_of_training():
    data = read_data(POSTS[:200], POSTS[195:], Columns(), 4, 42)
    assert (len(data.posts), len(data.test)) == (195, 45)
    assert [reason for _, reason in data.posts.skipped] == ["also in the test rows, so not trained on"] * 5


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (POSTS.assign(label="same"), {}, "only the label 'same'"),
        (POSTS[:60].assign(label=POSTS.text), {}, "free text"),
        (POSTS.assign(label=["Nuetral", *POSTS.label[1:]]), {}, "'Nuetral' has 1 training row .* typo"),
        (POSTS.assign(site="a"), {"group": "site"}, "only 1 group.*--group-column"),
        (
            POSTS.assign(site=POSTS.text.where(POSTS.label != "Neutral", "x")),
            {"group": "site"},
            "All rows of 'Neutral'",
        ),
    ],
)
def test_data_that_cannot_work_is_refused_with_the_fix(frame, options, message):
    with pytest.raises(StanceMoEError, match=message):
        read_data(frame, None, Columns(**options), 4, 42)


@pytest.mark.parametrize(
    ("frame", "options", "count", "cause"),
    [
        (POSTS.assign(label=["Nuetral"] * 2 + list(POSTS.label[2:])), {}, 2, "'Nuetral' has 2 training rows"),
        (POSTS.assign(site=["a", "b", "c"] * 80), {"group": "site"}, 3, "only 3 groups"),
        (POSTS.groupby("label").head(4), {}, 4, "has 4 training rows"),
    ],
)
def test_rows_that_cannot_fill_the_folds_get_fewer(frame, options, count, cause, caplog):
    data = read_data(frame, None, Columns(**options), 5, 42)
    assert data.fold_count == count
    assert cause in caplog.text
    assert f"{count} folds in place of 5" in caplog.text


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(2, 12), min_size=2, max_size=4), st.integers(0, 3), st.integers(0, 100))
def test_any_few_labels_give_folds_that_each_train_on_every_class(sizes, repeats, seed):
    frame = POSTS[: sum(sizes)].assign(label=np.repeat(list("abcd"[: len(sizes)]), sizes))
    data = read_data(pd.concat([frame, frame[:repeats]]), None, Columns(), 5, seed)
    for fold in range(data.fold_count):
        training, validation = data.split(fold)
        assert len(validation)
        assert set(data.posts.take(training).labels) == set(frame.label)


def test_retweets_and_link_variants_share_a_fold():
    long = POSTS.text + " That is what I told the council at its last meeting, and I will say it again at the next one."
    variants = [long + " https://t.co/aaa", long + " https://t.co/bbb", ("RT @someone: " + long).str[:100] + "…"]
    frame = pd.concat([POSTS.assign(text=text) for text in variants])
    folds = read_data(frame, None, Columns(), 4, 42).folds.reshape(3, -1)
    assert (folds == folds[0]).all()
    assert np.bincount(folds[0]).tolist() == [60] * 4


@pytest.mark.parametrize("authors", [None, 100, 12])
def test_editing_four_labels_moves_few_rows(authors):
    moved = []
    for seed in range(10):
        random, columns = np.random.default_rng(seed), Columns(group="author" if authors else None)
        before = POSTS.assign(author=random.integers(authors or 1, size=len(POSTS)))
        after = before.copy()
        rows = random.choice(len(POSTS), 4, replace=False)
        after.loc[rows, "label"] = np.where(before.label[rows] == "Neutral", "Pro-Ferry", "Neutral")
        moved.append(np.mean(np.not_equal(*(read_data(x, None, columns, 5, seed).folds for x in (before, after)))))
    assert np.mean(moved) < 0.1


def test_every_kind_of_overlap_with_the_test_rows_is_counted(caplog):
    training = POSTS[:200].assign(target="bridge", author=range(200))
    test = POSTS[200:].assign(target="bridge", author=range(193, 233))
    retweets = training[:3].assign(text="RT @someone: " + training.text[:3], author=1000)
    other_target = training[3:5].assign(target="ferry", author=1001)
    data = read_data(training, pd.concat([test, retweets, other_target]), Columns(group="author"), 4, 42)
    assert len(data.posts.skipped) == 3
    assert "2 of the 45 test rows have the text of a training row with another target" in caplog.text
    assert "7 of the 45 test rows are in a group that has training rows" in caplog.text


def test_test_rows_need_no_group_column(caplog):
    data = read_data(POSTS[:200].assign(author=range(200)), POSTS[200:], Columns(group="author"), 4, 42)
    assert len(data.test) == 40
    assert "no column 'author'" in caplog.text
