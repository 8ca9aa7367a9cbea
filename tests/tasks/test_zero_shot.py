import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

from stancemoe_hf import Predictor, RunRecord, StanceMoEError, evaluate, predict, train, zero_shot
from stancemoe_hf.cli import main
from stancemoe_hf.fitting.entailment import SHARPNESS
from stancemoe_hf.fitting.hypotheses import label_hypotheses
from stancemoe_hf.fitting.probe import Line, Probe
from stancemoe_hf.fitting.recipe import load_recipe
from stancemoe_hf.scoring.torch_model import load_network
from stancemoe_hf.store.run_record import FoldResult
from stancemoe_hf.study import references
from stancemoe_hf.tasks.report.verdict import verdict
from tests.encoders import ROWS, TEXTS, save_encoder

POSTS = ["", *TEXTS[:6]]
SMALL = {"max_length": 48, "neutral_threshold": 0}


@torch.no_grad()
def log_odds(encoder, hypothesis):
    """From the stock classes, a post at a time."""
    model, tokenizer = (x.from_pretrained(encoder) for x in (AutoModelForSequenceClassification, AutoTokenizer))
    logits = torch.cat([model(**tokenizer(post, hypothesis, return_tensors="pt")).logits for post in POSTS])
    return (logits[:, 0] - logits[:, 1]).numpy()


@pytest.mark.parametrize("name", ["deberta-v3", "bert", "xlm-r"])
def test_logits_are_the_encoders_own_entailment_log_odds(name, tmp_path):
    encoder = save_encoder(name, tmp_path / "encoder", entailment=True)
    claims = {"yes": "I want {target}.", "no": "We would be far better off without {target}."}
    model = zero_shot(tmp_path / "model", target="a bridge", claims=claims, encoder=encoder, neutral_threshold=-1)
    yes, no = (log_odds(encoder, claim.format(target="a bridge")) for claim in claims.values())
    assert np.abs(yes - no).min() > 1e-4
    expected = SHARPNESS * np.column_stack([yes, no, np.full(len(POSTS), -1)])
    found = Predictor(model, precision="fp32")(POSTS)
    assert found.labels == ["yes", "no", "neutral"]
    np.testing.assert_allclose(found.logits, expected, atol=2e-5)
    for size in (1, 4):
        answers = pipeline("text-classification", model=str(model))(POSTS, batch_size=size)
        assert [answer["score"] for answer in answers] == pytest.approx(found.probabilities.max(1), abs=1e-5)


def test_without_a_target_each_post_brings_its_own(entailment_encoder, tmp_path, capsys):
    assert main(["zero-shot", "--output", str(tmp_path / "any"), "--encoder", str(entailment_encoder)]) == 0
    assert "against: The author opposes {target}." in capsys.readouterr().err
    fixed = zero_shot(tmp_path / "ferry", target="the ferry", encoder=entailment_encoder)
    frame = pd.DataFrame({"text": TEXTS[:2], "target": ["the ferry", "a long bridge over the water"]})
    scores = predict(tmp_path / "any", frame, precision="fp32")["score_favor"]
    alone = predict(fixed, TEXTS[:2], precision="fp32")["score_favor"]
    assert np.isclose(scores, alone, atol=1e-5).tolist() == [True, False]
    with pytest.raises(StanceMoEError, match="target"):
        predict(tmp_path / "any", TEXTS[:2])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["AGAINST", "In favour", "None"], {"In favour": "supports {target}", "AGAINST": "opposes {target}"}),
        (
            ["Anti-ferry", "Neutral", "pro_new_bridge"],
            {"pro_new_bridge": "supports new bridge", "Anti-ferry": "opposes ferry"},
        ),
        (["Pro-A", "Pro-B"], {"Pro-A": "supports A or opposes B", "Pro-B": "supports B or opposes A"}),
        (["0", "1", "2", "prose", "economy"], {}),
    ],
)
def test_labels_that_take_a_side_give_their_hypotheses(labels, expected):
    found = label_hypotheses(labels, load_recipe())
    assert list(found.items()) == [(label, f"The author {words}.") for label, words in expected.items()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "0,1,2"}, "--claim"),
        ({"labels": "favor"}, "two or more"),
        ({"labels": "favor,Favor,against"}, "two or more"),
        ({"labels": "favor,support,against"}, "of its own"),
        ({"labels": "a,b", "claims": {"c": "It rains."}}, "not among"),
        ({"labels": "Pro-Ferry,Pro-Bridge", "target": "taxes"}, "would not be read"),
        ({"target": " "}, "blank"),
        ({"target": "ferry " * 300}, "no room"),
    ],
)
def test_a_question_that_cannot_be_asked_leaves_no_folder(options, message, entailment_encoder, tmp_path):
    with pytest.raises(StanceMoEError, match=message):
        zero_shot(tmp_path / "model", encoder=entailment_encoder, **options)
    assert not (tmp_path / "model").exists()


def test_an_encoder_without_an_entailment_head_is_refused(encoder, tmp_path):
    with pytest.raises(StanceMoEError, match="no entailment head"):
        zero_shot(tmp_path, encoder=encoder)


def test_the_working_folder_serves_and_a_claims_label_may_be_in_any_case(entailment_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Predictor(zero_shot(".", target="it", claims={"Favor": "I love {target}."}, encoder=entailment_encoder))
    assert model.labels == ["favor", "against", "neutral"]
    assert model.question.sentences(None) == ["I love it.", "The author opposes it."]
    assert model.identity.startswith("z")


def test_only_an_unedited_zero_shot_model_is_replaced(entailment_encoder, trained, tmp_path):
    for target in ("bridge", "ferry"):
        model = zero_shot(tmp_path / "model", target=target, encoder=entailment_encoder)
    assert AutoTokenizer.from_pretrained(model).question.target == "ferry"
    (model / "README.md").write_text("Mine.")
    for folder in (model, trained):
        with pytest.raises(StanceMoEError, match="something else"):
            zero_shot(folder, encoder=entailment_encoder)
    assert (model / "README.md").read_text() == "Mine."


def test_few_labels_correct_the_zero_shot_model_and_leave_its_encoder(few_shot_model, zero_shot_model, test_file):
    record, model = RunRecord.load(few_shot_model), AutoModelForSequenceClassification.from_pretrained(few_shot_model)
    assert model.config.frozen_layers == model.config.text_config.num_hidden_layers
    assert record.metrics["test"]["f1"] > evaluate(zero_shot_model, test_file)["f1"] + 0.1
    rows = record.data.split(1)[1]
    again = Predictor(few_shot_model / "fold-1", precision="fp32")(record.data.posts.take(rows).texts)
    assert np.corrcoef(again.logits.ravel(), record.logits[rows].ravel())[0, 1] > 0.99
    answers = pipeline("text-classification", model=model, tokenizer=model.tokenizer)(record.test.posts.texts)
    assert [answer["score"] for answer in answers] == pytest.approx(record.test.probabilities.max(1), abs=1e-4)


def test_the_record_has_the_zero_shot_score_and_a_learning_curve(few_shot_model, zero_shot_model, posts_file):
    record = RunRecord.load(few_shot_model)
    assert list(record.baselines) == ["zero-shot", "TF-IDF"]
    assert record.baselines["zero-shot"]["f1"] == pytest.approx(evaluate(zero_shot_model, posts_file)["f1"], abs=0.02)
    first, *_, last = record.learning_curve
    assert first["labels"] < 16 and first["f1"] < last["f1"] == pytest.approx(record.metrics["out_of_fold"]["f1"])


def test_a_dozen_labels_are_enough(entailment_encoder, tmp_path, capsys):
    pd.DataFrame(ROWS).groupby("label").head(4).to_csv(posts := tmp_path / "posts.csv", index=False)
    assert main(["train", str(posts), "--output", str(tmp_path / "model"), "--encoder", str(entailment_encoder)]) == 0
    assert "zero-shot" in capsys.readouterr().out
    assert RunRecord.load(tmp_path / "model").fold_weights == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize("probe_wins", [False, True])
def test_more_labels_fine_tune_unless_that_does_worse(probe_wins, entailment_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(references, "MOST_ROWS", 60)
    if not probe_wins:  # as it would on this encoder, whose layers are random
        monkeypatch.setattr(references, "WORTH_TWO_PASSES", 1)
    frame = pd.DataFrame(ROWS[:100])
    options = {"encoder": entailment_encoder, "fine_tune_from": 40, "min_steps": 0, "folds": 2, "learning_rate": 0.0}
    record = train(frame[:80], tmp_path, test=frame[80:], **options, **SMALL)
    assert [bool(result.history) for result in record.results] == [not probe_wins] * 2
    assert record.baselines["zero-shot"]["rows"] == 60
    exact = Predictor(tmp_path, precision="fp32")
    assert len(exact.question.hypotheses) == 1 + probe_wins
    np.testing.assert_allclose(exact(record.test.posts.texts).probabilities, record.test.probabilities, atol=1e-4)

    (tmp_path / "run/fold-1.json").unlink()
    again = train(frame[:80], tmp_path, test=frame[80:], **options, **SMALL)
    np.testing.assert_allclose(again.logits, record.logits, atol=1e-5)
    assert "On 60 posts" in verdict(again).findings["zero-shot"].evidence


def test_choosing_between_two_equal_methods_does_not_flatter_the_score(few_shot_model):
    data, random = RunRecord.load(few_shot_model).data, np.random.default_rng(0)
    gold, printed, best = data.ids(data.posts), [], []
    for _ in range(400):
        tuned, probed = np.where(random.random((2, len(gold))) < 0.7, gold, (gold + 1) % 3)
        records = [
            RunRecord(data, [FoldResult(np.eye(3)[said[data.folds == k]]) for k in range(data.fold_count)])
            for said in (tuned, probed)
        ]
        found = references.References(probed=list(enumerate(probed)))
        found.choose(records[0])
        kept = records[found.keep_probe]
        best.append((kept.answers == gold).mean())
        kept.stand_ins = found.stand_ins
        printed.append((kept.answers == gold).mean())
    assert np.mean(best) > 0.715
    assert np.mean(printed) == pytest.approx(0.7, abs=0.01)


def test_the_stored_scores_count_the_answers_that_stand_in(few_shot_model, tmp_path):
    record = RunRecord.load(folder := shutil.copytree(few_shot_model, tmp_path / "copy"))
    record.stand_ins = [[row, int(label + 1) % 3] for row, label in enumerate(record.gold)][1:]
    record.save_scores(folder / "run")
    assert RunRecord.load(folder).metrics["out_of_fold"]["accuracy"] <= 1 / len(record.gold)


def test_the_probe_keeps_good_zero_shot_answers_and_leaves_useless_ones(few_shot_model):
    probe, random = Probe(load_network(few_shot_model / "fold-0"), 0.5), np.random.default_rng(0)
    gold, width = np.arange(600) % 3, probe.zero_shot.weight.shape[1]
    inputs = random.normal(size=(600, width))
    inputs[:, :3] += 3 * np.eye(3)[gold]

    def accuracy(start, labels):
        probe.zero_shot = Line(np.eye(3, width, start), np.zeros(3))
        return (probe.fit(inputs[:labels], np.eye(3)[gold[:labels]])(inputs[100:]).argmax(1) == gold[100:]).mean()

    assert accuracy(0, 9) > (inputs[100:, :3].argmax(1) == gold[100:]).mean() - 0.01
    assert accuracy(10, 60) > 0.75


def test_labels_with_no_evident_meaning_are_fine_tuned_on_one(entailment_encoder, tmp_path):
    frame = pd.DataFrame(ROWS[:40]).assign(label=lambda rows: rows.label.factorize()[0])
    record = train(frame, tmp_path, target="ferry", encoder=entailment_encoder, folds=2, min_steps=0, **SMALL)
    assert all(result.history for result in record.results)
    assert AutoTokenizer.from_pretrained(tmp_path).prompt(None) == "The author supports ferry."
