import ctypes
import gc
import json
import logging
import signal
from dataclasses import replace
from importlib.metadata import version
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from safetensors.torch import load_file
from scipy.special import log_softmax
from transformers import AutoModel, AutoTokenizer, pipeline

from stancemoe_hf import Columns, Predictor, RunRecord, StanceMoEError, train
from stancemoe_hf.cli import main
from stancemoe_hf.fitting import features, folds, trainer
from stancemoe_hf.store.run_record import FoldResult
from stancemoe_hf.tasks import run
from tests.encoders import ROWS

POSTS = pd.DataFrame(ROWS[:60])
QUICK = {"folds": 2, "epochs": 1}


def test_out_of_fold_logits_are_in_the_rows_order_and_from_an_epoch_that_they_did_not_choose(trained):
    record = RunRecord.load(trained)
    saved = np.load(trained / "run/out_of_fold_logits.npy")
    for fold, result in enumerate(record.results):
        rows = record.data.split(fold)[1]
        again = Predictor(trained / f"fold-{fold}", precision="fp32")(record.data.posts.take(rows).texts).logits
        tolerance = 0.3 if trainer.has_fast_bf16(trainer.process_state().device) else 1e-4
        np.testing.assert_allclose(again * record.temperature, saved[rows], atol=tolerance)
        assert record.fold_f1[fold] == pytest.approx(result.history[-1]["eval_f1"])
        assert result.best_epoch == len(result.history)


def test_the_record_has_scores_settings_and_versions(trained):
    scores, settings = (json.loads((trained / f"run/{name}.json").read_text()) for name in ("metrics", "settings"))
    assert (scores["out_of_fold"]["rows"], scores["test"]["rows"]) == (180, 60)
    assert scores["test"]["f1"] > 0.5
    assert set(scores["test_folds"]["f1"]) == {"mean", "std"}
    assert (trained / ".gitignore").read_text() == "run/\n"
    assert settings["versions"]["torch"] == version("torch")


def test_only_the_layers_above_the_trunk_change(trained, encoder):
    before = AutoModel.from_pretrained(encoder).state_dict()
    trunk, own = load_file(trained / "trunk.safetensors"), load_file(trained / "fold-1/fold.safetensors")
    assert all(torch.equal(tensor, before[name.removeprefix("encoder.")]) for name, tensor in trunk.items())
    name = "encoder.layer.1.output.dense.weight"
    assert not torch.equal(own[f"encoder.{name}"], before[name])


@pytest.mark.parametrize("name", ["roberta", "deberta-v3", "modernbert", "xlm-r", "minilm", "albert"])
def test_each_encoder_trains_and_loads(name, encoder_of, tiny_recipe, tmp_path):
    frame = POSTS.assign(label=np.where(POSTS.label == "Neutral", "0", "-1"))
    options = {"encoder": encoder_of(name), "target": "the bridge", **QUICK}
    record = train(Dataset.from_pandas(frame[:45]), tmp_path, test=frame[45:], recipe=tiny_recipe, **options)
    answers = pipeline("text-classification", model=str(tmp_path))(record.test.posts.texts)
    assert [answer["label"] for answer in answers] == [["-1", "0"][i] for i in record.test.predicted]
    assert [answer["score"] for answer in answers] == pytest.approx(record.test.probabilities.max(1), abs=1e-4)


def test_the_trunk_runs_once_and_gives_the_same_model_from_disk(tiny_recipe, tmp_path, monkeypatch):
    kind, seen = folds.StanceMoEForSequenceClassification, []
    run_trunk = kind.run_trunk
    monkeypatch.setattr(kind, "run_trunk", lambda self, **x: seen.append(len(x["input_ids"])) or run_trunk(self, **x))
    in_memory = train(POSTS, tmp_path / "a", recipe=tiny_recipe, folds=2, epochs=2)
    assert sum(seen) == len(POSTS)
    monkeypatch.setattr(features, "MEMORY_BOUND", 0)
    np.testing.assert_array_equal(
        train(POSTS, tmp_path / "b", recipe=tiny_recipe, folds=2, epochs=2).logits, in_memory.logits
    )


def test_bf16_training_keeps_float32_weights_and_exact_test_scores(tiny_recipe, tmp_path, monkeypatch):
    for module in (trainer, folds):
        monkeypatch.setattr(module, "has_fast_bf16", lambda _: True)
    record = train(POSTS[:45], tmp_path, test=POSTS[45:], recipe=tiny_recipe, **QUICK)
    assert load_file(tmp_path / "fold-0/fold.safetensors")["head.gate.weight"].dtype == torch.float32
    exact = Predictor(tmp_path, precision="fp32")(record.test.posts.texts)
    np.testing.assert_allclose(exact.probabilities, record.test.probabilities, atol=1e-4)


def test_no_model_or_optimizer_outlives_its_fold(tiny_recipe, tmp_path, monkeypatch):
    alive, fit = [], folds.fit

    def counting_fit(*arguments):
        kinds = (torch.optim.AdamW, folds.StanceMoEForSequenceClassification)
        alive.append(sum(type(thing) in kinds for thing in gc.get_objects()))
        return fit(*arguments)

    gc.collect()
    monkeypatch.setattr(folds, "fit", counting_fit)
    train(POSTS, tmp_path, recipe=tiny_recipe, folds=3, epochs=1)
    assert len(set(alive)) == 1


def test_the_head_has_its_own_learning_rate(tiny_recipe, encoder, tmp_path):
    train(POSTS, tmp_path, recipe=tiny_recipe, learning_rate=0.0, head_learning_rate=0.01, **QUICK)
    own, name = load_file(tmp_path / "fold-0/fold.safetensors"), "encoder.layer.1.output.dense.weight"
    assert own[f"encoder.{name}"].float().equal(AutoModel.from_pretrained(encoder).state_dict()[name])
    assert (weight := own["head.experts.mean.projection.weight"].float()).dist(torch.eye(len(weight))) > 0.01


@pytest.mark.parametrize(("smoothing", "balance"), [(0.0, 0.0), (0.3, 0.0), (0.0, 1.0)])
def test_smoothing_and_class_weights_reach_the_loss(smoothing, balance, tiny_recipe, tmp_path):
    frame = POSTS.assign(label=np.where(POSTS.label == "Neutral", "rare", "usual"))
    settings = {"label_smoothing": smoothing, "class_balance": balance, "batch_size": 1, "probe_first": True}
    record = train(frame, tmp_path, recipe=tiny_recipe, learning_rate=0.0, head_learning_rate=0.0, **settings, **QUICK)
    training, validation = record.data.split(0)
    logs, gold = log_softmax(record.logits[validation], axis=1), record.gold[validation]
    losses = -(1 - smoothing) * logs[np.arange(len(gold)), gold] - smoothing * logs.mean(1)
    weights = (len(training) / 2 / np.bincount(record.gold[training])) ** balance
    assert record.results[0].history[0]["eval_loss"] == pytest.approx((weights[gold] * losses).mean(), rel=0.02)


def test_trainer_takes_our_batches_of_similar_lengths(tiny_recipe, tmp_path, monkeypatch):
    masks, loss = [], trainer._StanceTrainer.compute_loss

    def recording(self, model, inputs, **options):
        masks.extend([inputs["attention_mask"].flatten()] * model.training)
        return loss(self, model, inputs, **options)

    monkeypatch.setattr(trainer._StanceTrainer, "compute_loss", recording)
    train(pd.DataFrame(ROWS), tmp_path, recipe=tiny_recipe, batch_size=8, **QUICK)
    assert torch.cat(masks).float().mean() > 0.88


def test_an_unwritable_evaluate_cache_does_not_matter(tiny_recipe, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("evaluate.config.HF_METRICS_CACHE", tmp_path / "file/cache")
    trainer._scores.cache_clear()
    assert train(POSTS, tmp_path / "model", recipe=tiny_recipe, **QUICK).results[0].history[0]["eval_f1"] > 0
    assert trainer._scores.cache_info().misses == 1  # none is deleted between folds, where a Ctrl-C would be lost


def test_ctrl_c_just_after_a_fold_stops_the_run_and_keeps_that_fold(tiny_recipe, tmp_path, monkeypatch, request):
    save, sent = FoldResult.save, []
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    def interrupt(*_):
        if not sent:
            sent.append(True)
            signal.raise_signal(signal.SIGINT)

    # Python drops a signal that arrives while an object is being deleted, so that moment is taken if it comes.
    monkeypatch.setattr(trainer.StanceScores, "__del__", interrupt)
    monkeypatch.setattr(FoldResult, "save", lambda *given: (save(*given), gc.collect(), interrupt()))
    with pytest.raises(KeyboardInterrupt):
        train(POSTS, tmp_path, recipe=tiny_recipe, **QUICK)
    assert [file.name for file in tmp_path.glob("run/fold-*.json")] == ["fold-0.json"]


def test_a_run_stopped_in_its_last_step_still_measures_the_merging_margin(tiny_recipe, tmp_path):
    with patch.object(run, "measure_margin", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        train(POSTS, tmp_path, recipe=tiny_recipe, **QUICK)
    with patch.object(run, "measure_margin", return_value=0.25):
        train(POSTS, tmp_path, recipe=tiny_recipe, **QUICK)
    assert Predictor(tmp_path).scorer.margin == 0.25


@pytest.mark.parametrize("few_shot", [False, True])
def test_for_apples_gpus_batches_have_few_lengths_and_the_same_scores(
    few_shot, entailment_encoder, tmp_path, monkeypatch
):
    options = {"encoder": entailment_encoder, "folds": 2, "learning_rate": 0.0, "min_trained_layers": 1}
    options |= {} if few_shot else {"epochs": 1}
    usual = train(POSTS[:45], tmp_path / "a", test=POSTS[45:], **options)
    lengths, complete = set(), features.Features._complete

    def recording(self, rows, tokens):
        lengths.add(tokens["input_ids"].shape[1] % 16 * (tokens["input_ids"].shape[1] < self.lengths.max()))
        return complete(self, rows, tokens)

    monkeypatch.setattr(features, "FEW_SHAPES", ("cpu", "cuda"))
    monkeypatch.setattr(features.Features, "_complete", recording)
    filled = train(POSTS[:45], tmp_path / "b", test=POSTS[45:], **options)
    assert lengths == {0}
    np.testing.assert_allclose(filled.test.probabilities, usual.test.probabilities, atol=0.02)


def test_patience_stops_a_fold_that_no_longer_improves(tiny_recipe, tmp_path):
    record = train(POSTS, tmp_path, recipe=tiny_recipe, folds=2, epochs=9, patience=2, learning_rate=0.0)
    assert [len(result.history) for result in record.results] == [3, 3]


@pytest.mark.parametrize(("value", "fault"), [(np.nan, "diverged"), (1.0, "predicts a single class")])
def test_a_bad_fold_is_named_and_left_out(value, fault, tiny_recipe, tmp_path, monkeypatch, caplog):
    fit = folds.fit

    def spoil_fold_1(model, recipe, training, validation, collate, progress, seed):
        if seed != recipe.seed + 1:
            return fit(model, recipe, training, validation, collate, progress, seed)
        model.head.classifier.bias.data[0] = 1e4 * value
        return FoldResult(np.tile([1e4 * value, 0, 0], (len(validation), 1)))

    monkeypatch.setattr(folds, "fit", spoil_fold_1)
    record = train(POSTS, tmp_path, recipe=tiny_recipe, folds=3, epochs=1)
    assert record.fold_weights[1] == 0
    assert f"Fold 1 {fault}. It is left out" in caplog.text
    assert f"Fold 1 {fault}" in (tmp_path / "README.md").read_text()
    assert np.abs(Predictor(tmp_path)(["ferry"]).logits).max() < 100


def test_a_fold_that_validates_on_one_class_may_predict_it(trained):
    record = RunRecord.load(trained)
    gold = record.data.ids(record.data.posts)
    results = [FoldResult(np.tile(np.eye(3)[label], ((gold == label).sum(), 1))) for label in range(3)]
    assert RunRecord(replace(record.data, folds=gold), results).faults == {}


def test_a_run_in_which_every_fold_diverges_gives_no_model(tiny_recipe, tmp_path):
    with pytest.raises(StanceMoEError, match="every fold diverged"):
        train(POSTS, tmp_path, recipe=tiny_recipe, folds=2, epochs=4, learning_rate=1e30)
    assert not (tmp_path / "config.json").exists()


def test_labels_that_name_a_side_supply_the_missing_target(tiny_recipe, tmp_path):
    train(POSTS, tmp_path, recipe=tiny_recipe, guess_target=True, **QUICK)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.decode(tokenizer("no")["input_ids"]) == "[CLS] no [SEP] about bridge [SEP]"
    assert "The target is Bridge." in (tmp_path / "README.md").read_text()


def test_no_word_of_the_posts_becomes_the_target(tiny_recipe, tmp_path, caplog):
    frame = POSTS.assign(text="Marrowby " + POSTS.text, label=np.where(POSTS.label == "Neutral", "against", "favor"))
    train(frame, tmp_path, recipe=tiny_recipe, guess_target=True, **QUICK)
    assert AutoTokenizer.from_pretrained(tmp_path).question.target is None
    assert "Marrowby" not in (tmp_path / "README.md").read_text() + (tmp_path / "config.json").read_text()
    assert "--target" in caplog.text


def test_the_command_describes_the_data_before_it_trains(tiny_recipe, tmp_path, capsys):
    extra = [{"text": " ", "label": "Neutral"}, {"text": "ferry " * 99, "label": "Neutral"}]
    extra += [{"text": "Twice.", "label": label} for label in ("Neutral", "Pro-Ferry")]
    pd.DataFrame(ROWS[:60] + extra).to_csv(tmp_path / "posts.csv", index=False)
    POSTS[:2].to_csv(tmp_path / "test.csv", index=False)
    options = ["--recipe", tiny_recipe, "--folds=2", "--epochs=1", "--max-length=90", "--test", tmp_path / "test.csv"]
    assert main(["train", *map(str, [tmp_path / "posts.csv", "--output", tmp_path / "model", *options])]) == 0
    results, notices = capsys.readouterr()
    before = notices[: notices.index("Fold 0")]
    for part in ("Training rows: 61", "blank post: 1 (posts.csv row 62)", "so not trained on: 2", "Disk needed"):
        assert part in before
    assert "conflicting labels, kept as they are: 1" in before
    assert "cut to 90 tokens: 1 " in before
    assert "Test, single folds: accuracy" in results
    assert "±" in results


def test_foreign_text_draws_a_notice(tiny_recipe, tmp_path, caplog):
    frame = POSTS.assign(text=[f"نريد الجسر الآن {row}" for row in range(60)])
    with caplog.at_level(logging.WARNING):
        train(frame, tmp_path, recipe=tiny_recipe, **QUICK)
    assert "outside the encoder's vocabulary" in caplog.text
    assert "No cue word occurs" in caplog.text
    assert "--recipe multilingual" in caplog.text


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("bert", {"max_length": 259}, "at most 258 tokens"),
        ("roberta", {"max_length": 258}, "at most 256 tokens"),
        ("bert", {"encoder": "no/such-model"}, "Cannot find the encoder"),
        ("bert", {"target": "ferry " * 60}, "no room"),
    ],
)
def test_settings_that_cannot_work_leave_no_folder(name, settings, message, encoder_of, tiny_recipe, tmp_path):
    with pytest.raises(StanceMoEError, match=message):
        train(POSTS, tmp_path / "model", recipe=tiny_recipe, **{"encoder": encoder_of(name)} | settings)
    assert not (tmp_path / "model").exists()


def test_a_saved_accelerate_config_does_not_change_the_precision(tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "has_fast_bf16", lambda _: False)
    plain = train(POSTS, tmp_path / "a", recipe=tiny_recipe, **QUICK).logits
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    np.testing.assert_allclose(train(POSTS, tmp_path / "b", recipe=tiny_recipe, **QUICK).logits, plain, atol=1e-5)


def test_test_rows_about_another_target_than_the_labels_side_are_refused(tiny_recipe, tmp_path):
    with pytest.raises(StanceMoEError, match="--no-target-column"):
        train(POSTS[:45], tmp_path, test=POSTS[45:].assign(target="taxes"), recipe=tiny_recipe, guess_target=True)


def test_coders_are_trained_on_and_their_names_stay_out_of_the_model(tiny_recipe, tmp_path, monkeypatch):
    seen, fit = [], folds.fit
    monkeypatch.setattr(folds, "fit", lambda *given: seen.extend(given[2]["labels"]) or fit(*given))
    frame = POSTS.assign(coder_one=POSTS.label, coder_two="Neutral")
    train(frame, tmp_path, columns=Columns(label=["coder_one", "coder_two"]), recipe=tiny_recipe, **QUICK)
    assert {tuple(shares) for shares in seen} == {(1, 0, 0), (0.5, 0.5, 0), (0.5, 0, 0.5)}
    assert not [file for file in tmp_path.rglob("*.json") if "coder_one" in file.read_text()]


def test_the_function_leaves_the_allocator_and_the_threads_alone(tiny_recipe, tmp_path, monkeypatch):
    loaded, library, threads = [], ctypes.CDLL, torch.get_num_threads()
    monkeypatch.setattr(ctypes, "CDLL", lambda name, *x, **more: loaded.append(name) or library(name, *x, **more))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    train(POSTS, tmp_path, recipe=tiny_recipe, **QUICK)
    assert None not in loaded and torch.get_num_threads() == threads
