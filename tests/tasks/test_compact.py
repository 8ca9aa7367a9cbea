import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from transformers import pipeline

from stancemoe_hf import (
    Columns,
    Predictor,
    RunRecord,
    StanceMoEError,
    StanceMoEForSequenceClassification,
    compact,
    predict,
)
from stancemoe_hf.cli import main
from stancemoe_hf.fitting.teacher import plan_lessons
from stancemoe_hf.model.checkpoint import shared_files
from stancemoe_hf.scoring.export import export, judge
from stancemoe_hf.scoring.onnx_graph import Graph, lead
from stancemoe_hf.tasks import compact as distillation
from tests.encoders import TEXTS
from tests.hub_server import Hub

UNLABELLED = [" ".join(text.split()[start:]) for text in TEXTS[:180] for start in (1, 2)]


@pytest.fixture(scope="module")
def student(trained, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compact") / "small"
    # The test posts are among the unlabelled ones, as they may be in a user's corpus.
    unlabelled = pd.DataFrame({"text": UNLABELLED + TEXTS[180:]})
    compact(trained, folder, unlabelled=unlabelled, encoder=encoder, epochs=3, learning_rate=3e-3)
    return folder


def test_the_student_is_an_ordinary_model_with_measured_agreement(student, trained):
    teacher = RunRecord.load(trained)
    answers = pipeline("text-classification", model=str(student))(teacher.test.posts.texts)
    agreement = np.mean(
        [x["label"] == teacher.data.labels[i] for x, i in zip(answers, teacher.test.predicted, strict=True)]
    )
    measured = json.loads((student / "run/metrics.json").read_text())["compact"]
    assert measured["agreement"] == pytest.approx(agreement)
    assert agreement > 0.45
    assert measured["teacher_f1"] == teacher.metrics["test"]["f1"]
    card = (student / "README.md").read_text()
    assert f"{agreement:.1%} of 60 test posts" in card
    assert "Out of fold" not in card


def test_the_student_never_sees_the_rows_that_judge_it(trained):
    record = RunRecord.load(trained)
    lessons = plan_lessons(record, pd.DataFrame({"text": UNLABELLED * 2 + TEXTS}), None, Columns(), 0)
    seen = set(lessons.labelled.texts + lessons.unlabelled.texts)
    for judges in (lessons.judged.posts, lessons.judged.test, lessons.unseen):
        assert len(judges)
        assert not seen & set(judges.texts)


def test_unlabelled_posts_that_are_all_known_add_nothing(trained, posts_file, encoder, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(distillation, "find_spec", lambda _: None)
    compact(trained, tmp_path, unlabelled=posts_file, encoder=encoder, epochs=1)
    assert "none is added" in caplog.text
    assert "trained on 162 posts" in (tmp_path / "README.md").read_text()


def test_many_small_classes_still_leave_rows_to_judge_by(trained):
    record = RunRecord.load(trained)
    record.data.posts = replace(record.data.posts.take(range(40)), labels=list("abcde" * 8))
    assert len(plan_lessons(record, None, None, Columns(), 0).judged.posts) == 5


def test_the_check_fails_a_graph_that_is_wrong():
    exact = np.tile([[3.0, 0], [0, 3]], (100, 1))
    assert judge(exact + np.array([0.1, 0]), exact, 0)["passed"]
    assert not judge(exact, exact, 0.1)["passed"]
    assert not judge(exact[:, ::-1], exact, 0)["passed"]
    rarely_wrong = exact.copy()
    rarely_wrong[[1, 3]] *= -1
    assert not judge(rarely_wrong, exact, 0)["passed"]


def test_the_graph_is_checked_on_more_than_the_few_rows_held_back(student):
    assert json.loads((student / "onnx/check.json").read_text())["rows"] > 200


def test_predict_uses_the_int8_graph_and_keeps_the_labels(student):
    fast, exact = Predictor(student, precision="int8"), Predictor(student, precision="fp32")
    assert (Predictor(student).precision == "int8") == (exact.model.device.type == "cpu")
    texts = ["", "but he said", "ferry " * 999, *TEXTS]
    assert (fast(texts).label_ids == exact(texts).label_ids).mean() >= 0.99
    assert 0 < np.abs(fast(texts).probabilities - exact(texts).probabilities).max() < 0.25
    assert [x.name for x in fast.graph.rounded.session.get_inputs()] == list(fast.tokenizer("a"))


def test_deberta_is_exported_for_lengths_within_and_beyond_its_positions(encoder_of, tmp_path):
    model = StanceMoEForSequenceClassification.from_encoder(encoder_of("deberta-v3"), ["a", "b"], max_length=48)
    model.save_pretrained(tmp_path)
    assert export(model, tmp_path, TEXTS[:40], None)["export_error"] < 1e-5
    exact = Graph(tmp_path / "onnx/model.onnx")
    for text in ("a", "ferry " * 99):
        expected = model(**model.tokenizer(text, return_tensors="pt")).logits.detach()
        np.testing.assert_allclose(exact(model.tokenizer([text]), 0), expected, atol=1e-5)


def test_the_cnn_is_quantised_with_the_encoder(student):
    graph = onnx.load(student / "onnx/model_int8.onnx").graph
    kinds = [node.op_type for node in graph.node]
    assert "Conv" not in kinds
    assert kinds.count("MatMul") == 2 * 3  # in each layer, only attention's two products, which have no weights


def test_close_calls_get_the_exact_scores(student):
    fast, exact = Predictor(student, precision="int8"), Predictor(student, precision="fp32")
    fast.graph.check["margin"] = np.median(lead(exact(TEXTS).logits))
    same = np.isclose(fast(TEXTS).logits, exact(TEXTS).logits, atol=1e-5, rtol=0).all(1)
    assert same[np.argsort(lead(exact(TEXTS).logits))[:60]].all()
    assert 0.4 < same.mean() < 0.6


def test_the_commands_run_the_graph_without_importing_torch(student, test_file, tmp_path):
    commands = [["evaluate", student, test_file], ["predict", student, test_file, "--output", tmp_path / "out.csv"]]
    script = "import sys; sys.argv[0] = 'stancemoe'; from stancemoe_hf.cli import main; "
    script += f"print(*map(main, {json.dumps(commands, default=str)}), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PATH": ""})  # no GPU tools
    assert output.splitlines()[-1] == b"0 0 False"
    expected = predict(student, test_file, precision="int8")
    assert list(pd.read_csv(tmp_path / "out.csv")["score"]) == list(expected["score"])


@pytest.mark.parametrize(
    ("old", "new", "message"), [('"format_version": 1', '"format_version": 2', "Upgrade"), ("}", "", "damaged")]
)
def test_the_graph_is_not_run_under_a_config_that_cannot_be_read(old, new, message, student, tmp_path):
    config = shutil.copytree(student, tmp_path / "copy") / "config.json"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(StanceMoEError, match=message):
        Predictor(config.parent)


@pytest.mark.parametrize("name", ["model.onnx", "model_int8.onnx"])
def test_the_graph_is_shared_and_holds_no_local_path(name, student):
    graph = student / "onnx" / name
    assert graph in shared_files(student)
    assert sys.prefix.encode() not in graph.read_bytes()
    assert b"stancemoe_hf/" not in graph.read_bytes()


def test_the_graphs_hold_the_embeddings_once_in_a_file_that_a_server_can_read(student):
    folder = student / "onnx"
    for name in ("model.onnx", "model_int8.onnx"):
        tensors = onnx.load(folder / name, load_external_data=False).graph.initializer
        (table,) = [tensor for tensor in tensors if "word_embeddings" in tensor.name]
        assert (table.raw_data, table.external_data[0].value) == (b"", "model.onnx_data")
    assert len({file.stat().st_mode for file in folder.iterdir()}) == 1


def test_the_graphs_run_from_the_hubs_cache_of_links(student, tmp_path):
    script = "import sys; from stancemoe_hf import Predictor, push; push(sys.argv[1], 'lab/small'); "
    script += "print(Predictor('lab/small', precision='int8')('Save the ferry').logits.tolist())"
    with Hub() as hub:
        logits = hub.run(script, tmp_path, student)
    np.testing.assert_allclose(logits, Predictor(student, precision="int8")("Save the ferry").logits, atol=1e-5)


def test_a_graph_is_not_used_for_weights_that_have_changed(student, tmp_path, caplog):
    copy = shutil.copytree(student, tmp_path / "copy")
    model = StanceMoEForSequenceClassification.from_pretrained(copy)
    model.head.classifier.bias.data += 1
    model.save_pretrained(copy)
    assert Predictor(copy).graph is None
    assert "out of date" in caplog.text


def test_targets_carry_over_without_unlabelled_posts_or_the_extra(
    trained_with_targets, encoder, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(distillation, "find_spec", lambda _: None)
    assert main(["compact", str(trained_with_targets), "--output", str(tmp_path), "--encoder", str(encoder)]) == 0
    assert "training posts that it never saw" in capsys.readouterr().out
    predictor = Predictor(tmp_path)
    assert predictor.tokenizer.prompt("ferry") == "about ferry"
    with pytest.raises(StanceMoEError, match="needs a target"):
        predictor(["Save it"])


def test_a_student_cannot_teach(student, tmp_path):
    with pytest.raises(StanceMoEError, match="not an ensemble"):
        compact(student, tmp_path)
