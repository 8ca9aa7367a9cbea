import csv
import json
import os
import signal
import socket
import subprocess
import sys
import zipfile

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stancemoe_hf.cli import main
from stancemoe_hf.data import Columns, open_table, write_table, writing
from stancemoe_hf.model.errors import StanceMoEError
from stancemoe_hf.runtime.devices import uses_cpu
from stancemoe_hf.scoring import corpus as windows
from stancemoe_hf.scoring.predictor import Predictor
from stancemoe_hf.scoring.resuming import windows_towards
from stancemoe_hf.store.held_out import HeldOut
from stancemoe_hf.store.locating import model_id
from stancemoe_hf.tasks.predict import predict

LABELS = ["Neutral", "Pro-Bridge", "Pro-Ferry"]
ADDED = ["predicted_label", "score", *(f"score_{label}" for label in LABELS), "fold_agreement", "skip_reason"]
ADDED += ["predicted_by", "prediction_row"]
TEXTS = ["Build the bridge", " ", "Keep the ferry,\nplease", "None", "Build the bridge"]
LONG_ID = 1234567890123456789


def read(path):
    with open_table(path) as table:
        return [dict(zip(table.columns, row.cells, strict=True)) for row in table]


def write_corpus(path, texts):
    write_table(path, ["id", "text"], [[LONG_ID + number, text] for number, text in enumerate(texts)])
    return path


def numbered(count):
    return [f"{'the bridge' if number % 3 else 'our ferry'} at {number}" for number in range(count)]


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus.csv", TEXTS)


@pytest.fixture
def seen(monkeypatch):
    """The posts that reach the model."""
    posts, call = [], Predictor.__call__

    def watched(self, texts, targets=None):
        posts.extend(texts)
        return call(self, texts, targets)

    monkeypatch.setattr(Predictor, "__call__", watched)
    return posts


@pytest.mark.parametrize("suffix", writing.SUFFIXES)
def test_every_row_comes_back_with_the_models_answer(trained, corpus, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 1)
    output = tmp_path / f"out{suffix}"
    assert main(["predict", str(trained), str(corpus), "--output", str(output)]) == 0
    rows = read(output)
    assert list(rows[0]) == ["id", "text", *ADDED]
    assert [{"id": row["id"], "text": row["text"]} for row in rows] == read(corpus)
    assert [row["prediction_row"] for row in rows] == [f"{number} of 5" for number in range(1, 6)]
    assert {row["predicted_by"] for row in rows} == {model_id(str(trained))}
    blank = rows.pop(1)
    assert (blank["predicted_label"], blank["score"], blank["skip_reason"]) == ("", "", "blank post")
    expected = Predictor(trained)([row["text"] for row in rows])
    for row, probabilities, agreement in zip(rows, expected.probabilities, expected.agreement, strict=True):
        assert row["predicted_label"] == LABELS[probabilities.argmax()]
        numbers = [float(row[name]) for name in ADDED[1:-3]]
        assert numbers == pytest.approx([probabilities.max(), *probabilities, agreement], abs=1e-3)
    assert sorted(tmp_path.iterdir()) == [corpus, output]


def test_typed_columns_keep_their_types(trained, tmp_path):
    own = pa.table({"id": [LONG_ID, None], "text": ["=bridge", None], "tags": [["a"], []]})
    pq.write_table(own, tmp_path / "in.parquet")
    for name in ("out.parquet", "out.jsonl"):
        predict(trained, tmp_path / "in.parquet", tmp_path / name)
    assert (
        pq.read_table(tmp_path / "out.parquet").select(own.column_names).equals(pq.read_table(tmp_path / "in.parquet"))
    )
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [{name: record[name] for name in own.column_names} for record in records] == own.to_pylist()
    assert [record["predicted_label"] is None for record in records] == [False, True]
    assert predict(trained, tmp_path / "in.parquet")["id"].tolist() == [LONG_ID, None]


def test_without_an_output_a_dataframe_comes_back(trained):
    frame = pd.DataFrame({"text": TEXTS, 7: pd.Categorical(list("ababa"))}, index=[5, 5, 3, 2, 1])
    result = predict(trained, frame)
    pd.testing.assert_frame_equal(result.iloc[:, :2], frame)
    assert result["predicted_label"].isna().tolist() == [False, True, False, False, False]
    assert predict(trained, TEXTS)[ADDED].to_csv(index=False) == result[ADDED].to_csv(index=False)
    assert list(predict(trained, [])) == ["text", *ADDED]


def test_name_clashes_lose_nothing(trained):
    first = predict(trained, pd.DataFrame({"text": ["ferry"], "score": [41]}))
    assert first["score"][0] == 41 and 0 < first["score_2"][0] <= 1
    second = predict(trained, first.assign(predicted_label="old"))
    assert (second["previous_predicted_label"][0], second["previous_score"][0]) == ("old", 41)
    assert second["predicted_label"][0] == first["predicted_label"][0]


def test_targets(trained_with_targets):
    result = predict(trained_with_targets, pd.DataFrame({"text": "yes", "Topic": ["the bridge ", ""]}))
    assert result["skip_reason"].fillna("").tolist() == ["", "blank target"]
    assert predict(trained_with_targets, ["yes"], target="the bridge")["score"][0] == result["score"][0]
    expected = Predictor(trained_with_targets)(["yes"], ["the bridge"]).probabilities.max()
    assert result["score"][0] == pytest.approx(expected, abs=1e-6)
    with pytest.raises(StanceMoEError, match="--target"):
        predict(trained_with_targets, ["yes"])


def test_a_target_that_the_model_cannot_judge_is_refused(trained):
    with pytest.raises(StanceMoEError, match="without targets"):
        predict(trained, ["yes"], target="the tunnel")


def test_unsure_follows_the_threshold(trained, monkeypatch):
    scores = predict(trained, numbered(6))["score"]
    asked, middle = [], (scores.min() + scores.max()) / 2
    monkeypatch.setattr(
        "stancemoe_hf.tasks.predict.threshold_for_precision", lambda *args: asked.append(args) or middle
    )
    assert predict(trained, numbered(6), min_precision=0.9)["unsure"].tolist() == (scores < middle).tolist()
    record = HeldOut.load(trained)
    assert (asked[0][1].tolist(), asked[0][2]) == ((record.predicted == record.gold).tolist(), 0.9)


def test_submission(trained, corpus, tmp_path):
    assert main(["predict", str(trained), str(corpus), "--output", str(tmp_path / "a.csv"), "--submission"]) == 0
    lines = zipfile.ZipFile(tmp_path / "prediction.zip").read("prediction.csv").decode().splitlines()
    expected = [[row["id"], row["predicted_label"]] for row in read(tmp_path / "a.csv")]
    assert list(csv.reader(lines)) == [["id", "prediction"], *expected]


@pytest.mark.parametrize(
    ("output", "message"),
    [("corpus.csv", "is the input"), ("link.csv", "is the input"), ("a.pdf", "End it in"), (".", "is a folder"),
     ("corpus.csv/a.csv", "Cannot write")],
)  # fmt: skip
def test_a_bad_output_is_refused_before_the_model_loads(corpus, tmp_path, output, message):
    (tmp_path / "link.csv").symlink_to(corpus)
    with pytest.raises(StanceMoEError, match=message):
        predict(tmp_path / "no-model", corpus, tmp_path / output)


def test_what_would_fail_late_is_refused_before_any_labelling(trained, corpus, tmp_path, monkeypatch, seen):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 1)
    monkeypatch.setattr(writing, "SHEET_ROWS", 4)
    with pytest.raises(StanceMoEError, match="XLSX holds at most"):
        predict(trained, corpus, tmp_path / "a.xlsx")
    with windows_towards(tmp_path / "a.csv", Predictor(trained)), pytest.raises(StanceMoEError, match="Another run"):
        predict(trained, corpus, tmp_path / "a.csv")
    corpus.write_bytes(corpus.read_bytes() + b"1,2,3\n")
    with pytest.raises(StanceMoEError, match="row 7"):
        predict(trained, corpus, tmp_path / "a.csv")
    assert not seen


def test_saved_windows_serve_only_the_same_posts_and_model(trained, trained_with_targets, tmp_path, monkeypatch, seen):
    def stop(*_):
        raise KeyboardInterrupt

    def labelled_by(model, texts, **options):
        seen.clear()
        with pytest.raises(KeyboardInterrupt):
            predict(model, texts, tmp_path / "a.csv", **options)
        return seen

    monkeypatch.setattr(windows, "WINDOW_ROWS", 2)
    monkeypatch.setattr("stancemoe_hf.tasks.predict.write_table", stop)
    assert labelled_by(trained, list("abcd")) == list("abcd")
    assert labelled_by(trained, list("abcX")) == list("cX")
    for target in ("bridge", "ferry"):
        assert labelled_by(trained_with_targets, list("ab"), target=target) == list("ab")
    monkeypatch.setattr(Predictor, "fingerprint", "retrained")
    assert labelled_by(trained, list("ab")) == list("ab")


KILLED_IN_THE_THIRD_WINDOW = """
import os, signal, sys
import numpy
from stancemoe_hf.cli import main
from stancemoe_hf.scoring import corpus

corpus.WINDOW_ROWS, save, saved = 4, numpy.savez, []
def dying_save(handle, *arrays):
    if len(saved) == 2:
        handle.write(b"half")
        handle.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    saved.append(save(handle, *arrays))
numpy.savez = dying_save
main(sys.argv[1:])
"""


def test_a_killed_run_goes_on_where_it_stopped(trained, tmp_path, monkeypatch, seen):
    corpus, output = write_corpus(tmp_path / "corpus.csv", numbered(18)), tmp_path / "out.csv"
    output.write_text("an earlier result")
    command = ["predict", str(trained), str(corpus), "--output", str(output), "--overwrite"]
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_WINDOW, *command]).returncode == -signal.SIGKILL
    assert output.read_text() == "an earlier result"

    monkeypatch.setattr(windows, "WINDOW_ROWS", 4)
    assert main(command) == 0
    assert seen == numbered(18)[8:]
    assert sorted(tmp_path.iterdir()) == [corpus, output]
    predict(trained, corpus, tmp_path / "unbroken.csv")
    assert output.read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


@pytest.mark.skipif(not uses_cpu(), reason="the launch is on CPUs, which round otherwise than a GPU")
def test_two_processes_write_the_same_output_as_one(trained, tmp_path):
    distinct = numbered(60)
    texts = [distinct[number // 40] for number in range(2 * windows.WINDOW_ROWS + 5)]  # Three windows, cheap to label.
    corpus = write_corpus(tmp_path / "corpus.csv", texts)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port} -m stancemoe_hf"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "accelerate.commands.launch",
            *launch.split(),
            "predict",
            trained,
            corpus,
            "--output",
            "two.csv",
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "2 processes" in done.stderr and done.stderr.count("Wrote") == 1
    predict(trained, corpus, tmp_path / "one.csv")
    assert (tmp_path / "two.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()


def test_a_target_that_is_too_long_is_named_before_any_labelling(trained_with_targets, seen, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 2)
    frame = pd.DataFrame({"text": ["a", "b", " ", "c"], "target": ["ferry"] * 3 + ["ferry " * 99]})
    with pytest.raises(StanceMoEError, match=r"row 4: .* no room"):
        predict(trained_with_targets, frame)
    assert seen == []


def test_a_target_column_that_the_model_cannot_read_is_refused(trained):
    with pytest.raises(StanceMoEError, match="Leave out --target-column"):
        predict(trained, pd.DataFrame({"text": ["a"], "topic": ["tax"]}), columns=Columns(target="topic"))


@pytest.mark.parametrize("kind", [pd.Series, np.array, lambda posts: datasets.Dataset.from_dict({"x": posts})["x"]])
def test_a_column_of_posts_gets_one_answer_a_post(trained, kind):
    posts, predictor = numbered(4), Predictor(trained)
    expected = predict(predictor, posts)
    assert expected["score"].nunique() == 4
    assert predict(predictor, kind(posts))["score"].tolist() == expected["score"].tolist()
    assert predictor(kind(posts)).probabilities.max(1) == pytest.approx(expected["score"].tolist(), abs=1e-6)
    assert predictor(kind(posts)).predicted_labels == expected["predicted_label"].tolist()


@pytest.mark.filterwarnings("ignore:The .future.infer_string")
@pytest.mark.parametrize("infer_string", [False, True])
def test_a_series_keeps_its_index_and_missing_values_stay_missing(trained, infer_string):
    with pd.option_context("future.infer_string", infer_string):  # pandas 2's strings, and pandas 3's
        result = predict(trained, pd.Series(["ferry", None], index=[7, 3]))
    assert result.index.tolist() == [7, 3]
    assert result[["predicted_label", "skip_reason"]].isna().to_numpy().tolist() == [[False, True], [True, False]]


def test_earlier_predictions_are_known_without_their_label_column(trained):
    first = predict(trained, ["ferry"], min_precision=0.5).rename(columns={"predicted_label": "guess"})
    other_model = first.rename(columns={"score_Neutral": "score_none"}).assign(score_bot=1)
    earlier = [f"previous_{name}" for name in other_model.columns[2:-1]]
    assert list(predict(trained, other_model)) == ["text", "guess", *earlier, "score_bot", *ADDED]


def test_a_model_of_one_target_refuses_rows_about_another(zero_shot_model, seen):
    target = Predictor(zero_shot_model).question.target
    frame = pd.DataFrame({"text": ["yes", "no"], "target": [target.upper(), "the tunnel"]})
    with pytest.raises(StanceMoEError, match=r"(?s)row 2 has the target 'the tunnel'.*--no-target-column"):
        predict(zero_shot_model, frame)
    assert not seen
    assert predict(zero_shot_model, frame[:1])["predicted_label"].notna().all()
    assert predict(zero_shot_model, frame, columns=Columns(target=""))["predicted_label"].notna().all()


def test_a_model_without_folds_claims_no_agreement(zero_shot_model, corpus, tmp_path):
    predict(zero_shot_model, corpus, tmp_path / "out.csv")
    assert {row["fold_agreement"] for row in read(tmp_path / "out.csv")} == {""}
    with pytest.raises(StanceMoEError, match="no finished run record"):
        predict(zero_shot_model, corpus, min_precision=0.9)


def test_shortened_posts_are_counted(trained, tmp_path, caplog):
    room = 48 - 2
    predict(trained, ["ferry " * room, "ferry " * (room + 1), "a", "ferry " * 9999], tmp_path / "out.csv")
    assert "2 of 4 posts were too long" in caplog.text


def test_a_precision_that_the_rows_cannot_show_leaves_every_row_unsure(trained, caplog):
    assert predict(trained, numbered(4), min_precision=0.999)["unsure"].all()
    assert "cannot show that any score is right 99.9%" in caplog.text


@pytest.mark.parametrize(("option", "name"), [("output", "out.csv"), ("submission", "out.zip")])
def test_only_our_own_unedited_output_is_replaced(trained, tmp_path, option, name):
    file, predictor = tmp_path / name, Predictor(trained)
    for post in ("bridge", "ferry"):
        predict(predictor, [post], **{option: file})
    file.write_bytes(edited := file.read_bytes() + b"my note")
    with pytest.raises(StanceMoEError, match="--overwrite"):
        predict(predictor, ["ferry"], **{option: file})
    assert file.read_bytes() == edited
    predict(predictor, ["ferry"], **{option: file}, overwrite=True)
    assert file.read_bytes() != edited


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_progress_file_is_redone(trained, tmp_path, monkeypatch, seen, caplog, kept):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 2)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("stancemoe_hf.tasks.predict.write_table", lambda *_: sys.exit())
        predict(trained, numbered(6), tmp_path / "out.csv")
    file = next(tmp_path.glob(".out.csv.progress/*.npz"))
    os.truncate(file, int(kept * file.stat().st_size))
    predict(trained, numbered(6), tmp_path / "out.csv")
    assert len(seen) == 6 + 2 and "damaged" in caplog.text
    assert [float(row["score"]) for row in read(tmp_path / "out.csv")] == list(predict(trained, numbered(6))["score"])
