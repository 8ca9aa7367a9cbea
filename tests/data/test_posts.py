from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stancemoe_hf.data import Columns, read_posts
from stancemoe_hf.model.errors import StanceMoEError

SHARED = Path(__file__).parents[3] / "shared" / "data"


def frame(*names):
    return pd.DataFrame([[f"{name} cell" for name in names]], columns=names)


def labelled(*labels):
    return pd.DataFrame({"text": "a post", "label": pd.Series(labels, dtype=object)})


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["", "created_time", "self_text", "Sentiment"], Columns("self_text", "Sentiment")),
        (["text", "sentiment", "stance", "target", "topic"], Columns("text", "stance", "target")),
        (["id", "sentence", "topic", "prediction"], Columns("sentence", "prediction", "topic")),
        (["Comment", " Tweet Text ", "LABEL", "prediction"], Columns(" Tweet Text ", "LABEL")),
    ],
)
def test_usual_columns_need_no_option(names, chosen, caplog):
    caplog.set_level("INFO")
    assert read_posts(frame(*names)).columns == chosen
    assert repr(chosen.text) in caplog.text


@pytest.mark.parametrize(
    ("names", "columns", "message"),
    [
        (["text", "label", "stance"], Columns(), "'label' or 'stance'. Name it with --label-column"),
        (["words", "label"], Columns(), "--text-column.\n.*'words', 'label'"),
        (["text", "label"], Columns(group="user"), "no column 'user'.*--group-column"),
        (["text", "text", "label"], Columns(text="text"), "2 columns called 'text'"),
    ],
)
def test_an_unclear_choice_is_left_to_the_user(names, columns, message):
    with pytest.raises(StanceMoEError, match=message):
        read_posts(frame(*names), columns)


def test_an_option_beats_the_training_columns_which_beat_the_usual_names():
    table, trained_on = frame("text", "words", "other", "target"), Columns(text="words", label="target")
    assert read_posts(table, trained_on=trained_on).columns == Columns("words", "target")
    assert read_posts(table, Columns(text="OTHER"), trained_on=trained_on).texts == ["other cell"]
    assert read_posts(table, labelled=False, with_targets=False).columns == Columns("text")


def test_files_are_joined_and_blank_rows_are_named(tmp_path):
    (tmp_path / "a.csv").write_text('Study\ntext,label,topic,user\n"x\ny",a,T,u\n ,a,T,u\n\nz,,T,u\nw,b,,u\n')
    (tmp_path / "b.csv").write_text("user,stance,tweet,target\n,None,NA, T\nuser,stance,tweet,target\n")
    posts = read_posts([tmp_path / "a.csv", str(tmp_path / "b.csv")], Columns(group="user"))
    assert (posts.texts, posts.labels, posts.targets) == (["x\ny", "NA"], ["a", "None"], ["T", "T"])
    assert (posts.origins, posts.groups) == (["a.csv row 3", "b.csv row 2"], ["u", "b.csv row 2"])
    assert posts.skipped == [
        ("a.csv row 4", "blank post"),
        ("a.csv row 6", "blank label"),
        ("a.csv row 7", "blank target"),
        ("b.csv row 3", "repeated header"),
    ]
    assert (posts.take([1]).labels, len(posts.take([1]))) == (["None"], 1)


def test_targets_are_in_every_source_or_in_none():
    assert read_posts(labelled("a").assign(topic="")).targets is None
    with pytest.raises(StanceMoEError, match="--target"):
        read_posts([labelled("a"), labelled("a").assign(topic="T")])


def test_labels_take_their_commonest_spelling():
    assert set(read_posts(labelled("pro ferry", "Pro Ferry ", "Pro\xa0Ferry", "PRO FERRY.")).labels) == {"Pro Ferry"}
    numbers = read_posts(labelled("1", 1, 1.0, "+1", "-1", "-1.0", "1.5", "10", 0, "1,0")).labels
    assert numbers == ["1", "1", "1", "1", "-1", "-1", "1.5", "10", "0", "1"]


def test_known_labels():
    assert read_posts(labelled("FAVOR", 2.0), known_labels=["2", "Favor"]).labels == ["Favor", "2"]
    with pytest.raises(StanceMoEError, match="row 2 has the label 'favour', but the model knows 2, Favor"):
        read_posts(labelled("favor", "favour"), known_labels=["2", "Favor"])


def test_free_text_is_not_a_label_column():
    with pytest.raises(StanceMoEError, match="101 different values"):
        read_posts(labelled(*range(101)))


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public stance data")
@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("reddit_conflict/val_data.csv", 1495, 3),
        ("reddit_conflict/test_data.csv", 1496, 3),
        ("tweeteval/all_train.csv", 2914, 3),
        ("mawqif/Mawqif_AllTargets_Train.csv", 3501, 3),  # A spreadsheet has turned one more post into #NAME?.
        ("argkp/arguments_train.csv", 5583, 2),
        ("polstance_da/quote_db.csv", 900, 3),
    ],
)
def test_real_files(name, rows, classes):
    posts = read_posts(SHARED / name, Columns(label="fan" if "polstance" in name else None))
    assert (len(posts), len(Counter(posts.labels))) == (rows, classes)


def test_a_sample_sheet_is_labelled_by_its_own_column_and_can_keep_its_cells():
    posts = read_posts(frame("text", "stance", "label", "sample_draw"), keep_cells=True)
    assert (posts.labels, posts.take([0]).cells[0]["stance"]) == (["label cell"], "stance cell")


def test_a_fixed_target_refuses_rows_about_another():
    table = pd.DataFrame({"text": "I love it", "Target": ["The Ferry", "", "the bridge"], "label": "a"})
    assert read_posts(table[:2], target="the ferry").targets is None
    with pytest.raises(StanceMoEError, match=r"row 3 has the Target 'the bridge'.*\n.*--no-target-column"):
        read_posts(table, target="the ferry")
    assert len(read_posts(table, Columns(target=""), target="the ferry")) == 3
    assert read_posts(table, Columns(target="")).targets is None


def test_posts_in_a_list_an_array_a_series_or_a_column():
    from datasets import Dataset

    texts = ["Build it", None, "See http://a.example/plan.csv", "long " * 2000]
    series = pd.Series(texts, name="words", index=[9, 8, 7, 6], dtype="string")
    for source in (texts, tuple(texts), np.array(texts), series, Dataset.from_dict({"a": texts})["a"]):
        assert read_posts(source, labelled=False).texts == [texts[0], *texts[2:]]
    with pytest.raises(StanceMoEError, match=r"no file pots\.csv"):
        read_posts(["pots.csv"], labelled=False)
