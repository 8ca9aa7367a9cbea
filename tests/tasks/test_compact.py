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
import torch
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
from stancemoe_hf.fitting import teacher as teaching
from stancemoe_hf.fitting.teacher import split_for_student
from stancemoe_hf.model.question import Question
from stancemoe_hf.scoring.export import compare_graph, export
from stancemoe_hf.scoring.near_ties import lead
from stancemoe_hf.scoring.onnx_graph import Graph, OnnxScorer
from stancemoe_hf.store.hub import shared_files
from stancemoe_hf.tasks import compact as distillation
from tests.conftest import on_cpu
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
    data = split_for_student(
        Predictor(trained), record, pd.DataFrame({"text": UNLABELLED * 2 + TEXTS}), None, Columns(), 0
    )
    assert len(data.held_out) > len(data.held_out_rows) > 0 and data.labelled.test
    assert not set(data.taught.texts) & set(data.held_out.texts + data.labelled.test.texts)


def test_unlabelled_posts_that_are_all_known_add_nothing(trained, posts_file, encoder, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(distillation, "find_spec", lambda _: None)
    compact(trained, tmp_path, unlabelled=posts_file, encoder=encoder, epochs=1)
    assert "none is added" in caplog.text
    assert "trained on 162 posts" in (tmp_path / "README.md").read_text()


def test_many_small_classes_still_leave_rows_to_judge_by(trained):
    record = RunRecord.load(trained)
    record.data.posts = replace(record.data.posts.take(range(40)), labels=list("abcde" * 8))
    assert len(split_for_student(Predictor(trained), record, None, None, Columns(), 0).held_out_rows) == 5


def test_a_dozen_posts_are_too_few_to_teach(trained):
    record = RunRecord.load(trained)
    record.data.posts = record.data.posts.take(range(12))
    with pytest.raises(StanceMoEError, match="--unlabelled"):
        split_for_student(Predictor(trained), record, None, None, Columns(), 0)


def test_the_check_fails_a_graph_that_is_wrong():
    exact = np.tile([[3.0, 0], [0, 3]], (100, 1))
    assert compare_graph(exact + np.array([0.1, 0]), exact, 0)["passed"]
    assert not compare_graph(exact, exact, 0.1)["passed"]
    assert not compare_graph(exact[:, ::-1], exact, 0)["passed"]
    rarely_wrong = exact.copy()
    rarely_wrong[[1, 3]] *= -1
    assert not compare_graph(rarely_wrong, exact, 0)["passed"]


def test_no_more_is_scored_again_than_the_labels_need():
    exact = np.column_stack([np.linspace(-10, 10, 1000), np.zeros(1000)])
    noise = np.random.default_rng(0).normal(size=exact.shape)
    assert compare_graph(exact + 0.01 * noise, exact, 0)["rescored"] == 0
    check = compare_graph(exact + 0.5 * noise, exact, 0)
    assert check["passed"] and check["graph_agreement"] < 0.99 and 0 < check["rescored"] < 0.15


def test_the_graph_is_checked_on_more_than_the_few_rows_held_back(student):
    assert json.loads((student / "onnx/check.json").read_text())["rows"] > 200


def test_predict_uses_the_int8_graph_and_keeps_the_labels(student):
    fast, exact = Predictor(student, precision="int8"), Predictor(student, precision="fp32")
    assert (Predictor(student).precision == "int8") == (exact.scorer.network.device.type == "cpu")
    texts = ["", "but he said", "ferry " * 999, *TEXTS]
    assert (fast(texts).label_ids == exact(texts).label_ids).mean() >= 0.99
    assert 0 < np.abs(fast(texts).probabilities - exact(texts).probabilities).max() < 0.25
    assert [x.name for x in fast.scorer.rounded.session.get_inputs()] == list(fast.scorer.tokenizer("a"))


def test_deberta_is_exported_for_lengths_within_and_beyond_its_positions(encoder_of, tmp_path):
    words = {"cue_words": ["the"], "contrast_words": ["but"]}  # words of many tokens take minutes to trace
    model = StanceMoEForSequenceClassification.from_encoder(
        encoder_of("deberta-v3"), ["a", "b"], max_length=48, **words
    )
    for name, parameter in model.named_parameters():  # so that positions matter
        if "query_proj" in name or "key_proj" in name:
            parameter.data.normal_(0, 0.3, generator=torch.Generator().manual_seed(len(name)))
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


def test_near_ties_get_the_exact_scores(student):
    exact = Predictor(student, precision="fp32")
    fast = OnnxScorer(str(student), {"margin": np.median(lead(exact(TEXTS).logits))})
    same = np.isclose(fast(TEXTS).logits, exact(TEXTS).logits, atol=1e-5, rtol=0).all(1)
    assert same[np.argsort(lead(exact(TEXTS).logits))[:60]].all()
    assert 0.4 < same.mean() < 0.6


def test_the_commands_run_the_graph_without_importing_torch(student, test_file, tmp_path):
    commands = [["evaluate", student, test_file], ["predict", student, test_file, "--output", tmp_path / "out.csv"]]
    script = "import sys; from stancemoe_command import main; "
    script += f"print(*map(main, {json.dumps(commands, default=str)}), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PATH": ""})  # no GPU tools
    assert output.splitlines()[-1] == b"0 0 False"
    expected = predict(student, test_file, precision="int8")
    assert list(pd.read_csv(tmp_path / "out.csv")["score"]) == list(expected["score"])


@pytest.mark.parametrize(
    ("old", "new", "message"), [('"format_version": ', '"format_version": 9', "Upgrade"), ("}", "", "damaged")]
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


@on_cpu
def test_a_graph_is_not_used_for_weights_that_have_changed(student, tmp_path, caplog):
    copy = shutil.copytree(student, tmp_path / "copy")
    model = StanceMoEForSequenceClassification.from_pretrained(copy)
    model.head.classifier.bias.data += 1
    model.save_pretrained(copy)
    assert not isinstance(Predictor(copy).scorer, OnnxScorer)
    assert "out of date" in caplog.text


def test_targets_carry_over_without_unlabelled_posts_or_the_extra(
    trained_with_targets, encoder, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(distillation, "find_spec", lambda _: None)
    assert main(["compact", str(trained_with_targets), "--output", str(tmp_path), "--encoder", str(encoder)]) == 0
    assert "held-out posts that it never saw" in capsys.readouterr().out
    predictor = Predictor(tmp_path)
    assert predictor.scorer.tokenizer.prompt("ferry") == "about ferry"
    with pytest.raises(StanceMoEError, match="needs a target"):
        predictor(["Save it"])


def test_a_student_cannot_teach(student, tmp_path):
    with pytest.raises(StanceMoEError, match="is a compact model"):
        compact(student, tmp_path)


def test_a_posts_int8_score_owes_nothing_to_its_batch(student):
    fast, exact = Predictor(student, precision="int8"), Predictor(student, precision="fp32")
    together, alone = fast(TEXTS).logits[:40], np.concatenate([fast(text).logits for text in TEXTS[:40]])
    assert np.abs(alone - together).mean() < 0.1 * np.abs(exact(TEXTS[:40]).logits - together).mean()


def test_an_edited_temperature_counts_in_the_graph(student, tmp_path):
    file = shutil.copytree(student, tmp_path / "copy") / "config.json"
    config = json.loads(file.read_text())
    file.write_text(json.dumps(config | {"logit_temperature": 2 * config["logit_temperature"]}))
    edited = Predictor(file.parent, precision="int8")
    assert isinstance(edited.scorer, OnnxScorer)
    np.testing.assert_allclose(2 * edited(TEXTS[:9]).logits, Predictor(student, precision="int8")(TEXTS[:9]).logits)


@on_cpu
def test_a_cut_check_is_named_and_the_model_runs_in_torch(student, tmp_path, caplog):
    copy = shutil.copytree(student, tmp_path / "copy")
    os.truncate(copy / "onnx/check.json", 40)
    assert Predictor(copy)("ferry").predicted_labels == Predictor(student, precision="fp32")("ferry").predicted_labels
    assert "check.json is damaged" in caplog.text


def test_predicting_changes_nothing_else_in_the_process(student, trained):
    script = """if True:
        import os, sys, torch
        from stancemoe_hf import predict
        state = lambda: (dict(os.environ), torch.get_num_threads(), torch.is_grad_enabled(), torch.initial_seed())
        before = state()
        predict(sys.argv[1], ["ferry"], ask=sys.argv[2], precision="int8")
        assert state() == before, state()[0].items() ^ before[0].items()
    """
    launched = {name: x for name, x in os.environ.items() if not name.startswith("ORT")} | {"LOCAL_WORLD_SIZE": "1"}
    subprocess.run([sys.executable, "-c", script, student, trained], env=launched, check=True)


def test_a_zero_shot_model_teaches_from_unlabelled_posts(zero_shot_model, encoder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(distillation, "find_spec", lambda _: None)
    monkeypatch.setattr(teaching, "POSTS_TO_DROP_THE_WORDING", 100)
    with pytest.raises(StanceMoEError, match="--unlabelled"):
        compact(zero_shot_model, tmp_path, encoder=encoder)
    teacher = Predictor(zero_shot_model)
    test = pd.DataFrame({"text": TEXTS[180:], "label": teacher(TEXTS[180:]).predicted_labels})
    options = {"unlabelled": UNLABELLED, "test": test, "encoder": encoder, "epochs": 1, "max_length": 48}
    measured = compact(zero_shot_model, tmp_path, **options)
    small = Predictor(tmp_path)
    assert measured["teacher_f1"] == 1
    assert measured["agreement"] == np.mean(test["label"] == small(test["text"]).predicted_labels)
    assert small.scorer.config["logit_temperature"] == 1 and "not calibrated" in (tmp_path / "README.md").read_text()
    assert small.scorer.tokenizer.prompt(None) is None
    with pytest.raises(StanceMoEError, match="the one target"):
        small("ferry", "the tunnel")
    assert predict(tmp_path, TEXTS[:9], ask=zero_shot_model)["answered_by"].notna().all()
    monkeypatch.setattr(distillation, "fit", None)
    assert compact(zero_shot_model, tmp_path, **options)["agreement"] == measured["agreement"]


def test_a_student_reads_one_hypothesis_where_it_needs_one():
    two = Question(("It is good.", "I like {target}.", "I hate {target}."), needs_target=True)
    assert teaching.student_question(two, 100).sentences("tea") == ["I like tea."]
    assert teaching.student_question(two, 10**6).sentences("tea") == ["tea"]
    fixed = replace(two, target="tea", needs_target=False)
    assert teaching.student_question(fixed, 100).sentences(None) == ["I like tea."]
