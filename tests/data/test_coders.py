import json
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

from stancemoe_hf.data import Columns, read_posts
from stancemoe_hf.model.errors import StanceMoEError

EXPORTS = Path(__file__).parents[1] / "fixtures" / "exports"
WIDE = pd.DataFrame(
    [
        ["one", "for", "against", "against"],
        ["two", "", "FOR", "against"],
        ["three", None, "for", ""],
        ["four", "", " ", None],
    ],
    columns=["text", "a", "b", "c"],
)
VOTES = [{"a": "for", "b": "against", "c": "against"}, {"b": "for", "c": "against"}, {"b": "for"}]


def test_a_column_for_each_coder(caplog):
    posts = read_posts(WIDE, Columns(label=["a", "b", "c"]))
    assert (posts.votes, posts.labels) == (VOTES, ["against", "for", "for"])
    assert posts.skipped == [("DataFrame row 4", "blank label")]
    assert "tied on 1 of 3 posts" in caplog.text
    assert posts.take([2, 0]).votes == [VOTES[2], VOTES[0]]
    assert posts.vote_shares(["against", "for"]).tolist() == [[2 / 3, 1 / 3], [0.5, 0.5], [0, 1]]
    assert read_posts(WIDE, Columns(label=["c", "b"])).labels[1] == "against"


@pytest.mark.parametrize("order", [1, -1])
def test_a_row_for_each_vote_gives_the_same_in_any_order_and_over_several_files(order):
    rows = WIDE.melt("text", var_name="who", value_name="label")[::order]
    posts = read_posts([rows[:6], rows[6:]], Columns(coder="who"))
    found = {text: (votes, label) for text, votes, label in zip(posts.texts, posts.votes, posts.labels, strict=True)}
    assert found == {"one": (VOTES[0], "against"), "two": (VOTES[1], "for"), "three": (VOTES[2], "for")}


def test_votes_on_another_target_or_another_copy_stay_apart():
    rows = pd.DataFrame({"text": "same", "target": [*"xxyxx"], "who": [*"12112"], "label": [*"aabbb"]})
    posts = read_posts(rows, Columns(coder="who"))
    assert posts.votes == [{"1": "a", "2": "a"}, {"1": "b"}, {"1": "b", "2": "b"}]


def test_one_coder_has_no_votes_and_a_coder_column_is_pointed_out(caplog):
    posts = read_posts(EXPORTS / "coders_long.csv")
    assert (len(posts), posts.votes) == (18, None)
    assert posts.vote_shares(["Neutral", "Pro-Bridge", "Pro-Ferry"])[0].tolist() == [0, 1, 0]
    assert "--coder-column annotator" in caplog.text
    assert len(read_posts(EXPORTS / "coders_long.csv", Columns(coder="annotator"))) == 6


def test_votes_nested_in_a_record(tmp_path):
    record = {"text": "Build it", "votes": [{"by": 7, "choice": ["a"]}, {"by": 8, "choice": ["b"]}]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    posts = read_posts(tmp_path / "a.jsonl", Columns(label="votes.choice", coder="votes.by"))
    assert posts.votes == [{"7": "a", "8": "b"}]


def test_the_training_datas_coders_are_found_again():
    stored = json.loads(json.dumps(asdict(read_posts(WIDE, Columns(label=["a", "b", "c"])).columns)))
    assert read_posts(WIDE, trained_on=Columns(**stored)).votes == VOTES
    assert read_posts(WIDE.rename(columns={"a": "label"}), trained_on=Columns(**stored)).votes is None


def test_mistakes_with_coders():
    with pytest.raises(StanceMoEError, match="not both"):
        Columns(label=["a", "b"], coder="c")
    with pytest.raises(StanceMoEError, match="name the same column"):
        read_posts(WIDE, Columns(label=["a", "A"]))
    with pytest.raises(StanceMoEError, match="row 1 has the label 'against', but the model knows for"):
        read_posts(WIDE[:1], Columns(label=["a", "b", "c"]), known_labels=["for"])


def test_a_vote_that_loses_may_be_for_a_label_that_the_model_lacks():
    assert read_posts(WIDE[:1], Columns(label=["a", "b", "c"]), known_labels=["against"]).labels == ["against"]
