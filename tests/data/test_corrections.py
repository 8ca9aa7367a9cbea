import pandas as pd
import pytest

from stancemoe_hf import Columns, StanceMoEError
from stancemoe_hf.data.splits import read_data

POSTS = pd.DataFrame({"text": [f"post {n}" for n in range(12)], "label": ["for", "against"] * 6})


def sheet(*rows):
    return pd.DataFrame(rows, columns=["text", "old_label", "label"]).assign(label_score=0.1, suggested_label="for")


def labels_of(*sources):
    return read_data(list(sources), None, Columns(), 2, 0).posts.labels


def test_a_correction_reaches_every_copy_and_other_rows_change_nothing():
    copies = pd.DataFrame({"text": ["RT @a: post 0", "post 2"], "label": ["for", "against"]})
    edits = sheet(("post 0", "for", "Against "), ("post 2", "against", "against"), ("post 4", "for", ""))
    assert labels_of(edits, POSTS, copies) == ["against", *POSTS.label[1:], "against", "against"]


def test_a_later_sheet_overrules_an_earlier_one():
    first, second = sheet(("post 0", "for", "against")), sheet(("post 0", "against", "for"))
    assert labels_of(POSTS, first, second) == list(POSTS.label)


def test_a_correction_keeps_to_its_target():
    posts = pd.concat([POSTS.assign(target="bridge"), POSTS.assign(target="ferry")])
    assert labels_of(posts, sheet(("post 0", "for", "against")).assign(target="ferry"))[::12] == ["for", "against"]


def test_a_correction_overrules_the_votes_in_training_and_leaves_them_on_record():
    posts, edits = POSTS.assign(second="for"), sheet(("post 0", "for", "against"))
    data = read_data([posts, edits], None, Columns(label=["label", "second"]), 2, 0)
    assert data.label_shares()[:3].tolist() == [[1, 0], [0.5, 0.5], [0, 1]]
    assert data.posts.votes[0] == {"label": "for", "second": "for"}


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([sheet(("post 0", "for", "against"))], "only the posts that a model disputed"),
        ([POSTS, sheet(("post 0", "for", "agianst"))], "'agianst'. Use one of against, for"),
        ([POSTS, sheet(("another post", "for", "against"))], "in no training file"),
        ([POSTS, sheet(("post 0", "for", "against"), ("Post 0", "against", "for"))], "in two ways"),
    ],
)
def test_a_correction_that_cannot_be_made_is_refused(sources, message):
    with pytest.raises(StanceMoEError, match=message):
        labels_of(*sources)
