from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForSequenceClassification, Trainer, TrainingArguments, pipeline

from stancemoe_hf import StanceMoEEnsemble, StanceMoEError
from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from stancemoe_hf.model import shortcuts
from stancemoe_hf.model.trunk import run_whole
from tests.encoders import ENCODERS, LABELS, ROWS, TEXTS
from tests.model.test_folder import edit_json

SPLITTABLE = [name for name in ENCODERS if name != "albert"]
TOLERANCE = {"atol": 1e-4, "rtol": 0}


def logits(model, texts, **options):
    with torch.no_grad():
        return model(**model.tokenizer(texts, padding=True, return_tensors="pt", **options)).logits


@pytest.mark.parametrize("name", ENCODERS)
def test_saved_model_scores_the_same_alone_and_in_a_batch(name, encoder_of, tmp_path):
    model = StanceMoE.from_encoder(encoder_of(name), ["yes", "No way"], max_length=64)
    texts = ["", "but", "😀", TEXTS[0], " ".join(TEXTS)]
    together = logits(model, texts)
    model.save_pretrained(tmp_path)
    classify = pipeline("text-classification", model=str(tmp_path))
    for text, expected in zip(texts, together.softmax(1), strict=True):
        scores = {answer["label"]: answer["score"] for answer in classify(text, top_k=None)}
        assert [scores["yes"], scores["No way"]] == pytest.approx(expected.tolist(), abs=1e-5)
    assert str(encoder_of(name)) not in (tmp_path / "config.json").read_text()


@pytest.mark.parametrize("name", SPLITTABLE)
def test_the_encoder_is_the_pretrained_one_whole_or_in_two_parts(name, encoder_of):
    model = StanceMoE.from_encoder(encoder_of(name), LABELS, frozen_share=0.67)
    assert model.config.frozen_layers == 2
    stock = AutoModel.from_pretrained(encoder_of(name))
    # DeBERTa drops unused positions for the short batch, and must not for the long one.
    for texts in (["Save the ferry", "Build"], [" ".join(TEXTS[:6]), TEXTS[1]]):
        batch = model.tokenizer(texts, "bridge", padding=True, return_tensors="pt")
        real = batch["attention_mask"].bool()
        torch.testing.assert_close(run_whole(model.encoder, **batch)[real], stock(**batch)[0][real])
        torch.testing.assert_close(model(**batch, trunk_states=model.run_trunk(**batch)).logits, model(**batch).logits)


@pytest.mark.parametrize("name", SPLITTABLE)
def test_every_weight_is_either_trunk_or_trained(name, encoder_of):
    model = StanceMoE.from_encoder(encoder_of(name), LABELS, frozen_share=0.34)
    batch = model.tokenizer(["He said no, but why"], return_tensors="pt")
    states = model.run_trunk(**batch)
    assert not states.requires_grad
    model(**batch, trunk_states=states, labels=torch.tensor([0])).loss.backward()
    assert {name for name, p in model.named_parameters() if p.grad is None} == set(model.trunk_parameters())


def test_an_encoder_that_cannot_be_split_is_trained_whole(encoder_of, caplog):
    model = StanceMoE.from_encoder(encoder_of("albert"), LABELS, frozen_share=0.5)
    assert model.config.frozen_layers == 0
    assert all(p.requires_grad for p in model.parameters())
    assert "cannot be split" in caplog.text


@pytest.mark.parametrize("name", ["bert", "roberta", "deberta-v3"])
@pytest.mark.parametrize(
    ("text", "cues", "contrasts"),
    [
        ("But he said no", "said", "but"),
        ("ok,but (HOWEVER) no", "", "buthowever"),
        ("According to them\nyet again", "accordingto", "yet"),
        ("butter and a debut, unsaid yeti", "", ""),
        ("according them", "", ""),
        ("no [SEP] but", "", "but"),
    ],
)
def test_markers_are_whole_words_of_the_post(name, text, cues, contrasts, encoder_of):
    model = StanceMoE.from_encoder(encoder_of(name), LABELS, cue_words=["said", "according to"])
    batch = model.tokenizer([text, TEXTS[0] * 2], "he said but", padding=True, return_tensors="pt")
    masks = model.markers(batch["input_ids"], batch["attention_mask"])
    found = [model.tokenizer.decode(batch["input_ids"][0][mask[0]]) for mask in (masks.cues, masks.contrasts)]
    assert ["".join(words.split()).lower() for words in found] == [cues, contrasts]


def train_in_stock_trainer(encoder, folder, **settings):
    torch.manual_seed(0)
    model = StanceMoE.from_encoder(encoder, LABELS)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    rows = Dataset.from_list([dict(model.tokenizer(r["text"]), labels=LABELS.index(r["label"])) for r in ROWS[:48]])
    arguments = TrainingArguments(folder, use_cpu=True, learning_rate=3e-3, disable_tqdm=True, **settings)
    trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, processing_class=model.tokenizer)
    return trainer, trainer.train().training_loss


def test_learns_in_a_stock_trainer_and_loads_in_the_pipeline(encoder, tmp_path):
    best = {"eval_strategy": "steps", "eval_steps": 30, "save_steps": 30, "load_best_model_at_end": True}
    trainer, _ = train_in_stock_trainer(encoder, tmp_path, max_steps=60, **best)
    prediction = trainer.predict(trainer.eval_dataset)
    assert (prediction.predictions.argmax(1) == prediction.label_ids).mean() > 0.85
    trainer.save_model(tmp_path / "final")
    answers = pipeline("text-classification", model=str(tmp_path / "final"))(TEXTS[:48])
    assert [answer["label"] for answer in answers] == [LABELS[i] for i in prediction.predictions.argmax(1)]


def test_gradient_accumulation_does_not_scale_the_loss(encoder, tmp_path):
    common = {"max_steps": 1, "save_strategy": "no"}
    whole = train_in_stock_trainer(encoder, tmp_path, per_device_train_batch_size=8, **common)[1]
    halves = train_in_stock_trainer(
        encoder, tmp_path, per_device_train_batch_size=4, gradient_accumulation_steps=2, **common
    )[1]
    assert halves == pytest.approx(whole, rel=1e-4)


def test_gate_weights_come_on_request(encoder):
    model = StanceMoE.from_encoder(encoder, LABELS)
    batch = model.tokenizer(TEXTS[:2], padding=True, return_tensors="pt")
    assert list(model(**batch)) == ["logits"]
    np.testing.assert_allclose(model(**batch, output_gate_weights=True).gate_weights.detach().sum(1), 1, rtol=1e-6)


def test_a_missing_tensor_is_an_error(encoder, tmp_path):
    StanceMoE.from_encoder(encoder, LABELS).save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    del tensors["head.gate.bias"]
    save_file(tensors, tmp_path / "fewer", {"format": "pt"})
    (tmp_path / "fewer").replace(tmp_path / "model.safetensors")
    edit_json(tmp_path / "config.json", checksums={})  # as in format 1
    with pytest.raises(StanceMoEError, match=r"lacks 1 tensors, such as head\.gate\.bias"):
        AutoModelForSequenceClassification.from_pretrained(tmp_path)


def test_an_encoder_is_not_taken_for_a_trained_model(encoder):
    with pytest.raises(StanceMoEError, match="from_encoder"):
        StanceMoE.from_pretrained(encoder)


def test_a_fold_is_not_taken_for_an_ensemble(trained):
    with pytest.raises(StanceMoEError, match="not an ensemble"):
        StanceMoEEnsemble.from_pretrained(trained / "fold-1")


def test_the_input_embeddings_are_the_encoders(encoder):
    model, table = StanceMoE.from_encoder(encoder, LABELS), torch.nn.Embedding(5, 32)
    model.set_input_embeddings(table)
    assert model.get_input_embeddings() is model.encoder.get_input_embeddings() is table


def test_a_later_format_is_refused(encoder, tmp_path):
    StanceMoE.from_encoder(encoder, LABELS).save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", format_version=99)
    with pytest.raises(StanceMoEError, match="Upgrade"):
        StanceMoE.from_pretrained(tmp_path)


def test_no_model_asks_the_hub_for_kernels(encoder, trained):
    new = StanceMoE.from_encoder(encoder, ["a", "b"])
    for model in (new, StanceMoE.from_pretrained(trained)):
        assert {module.use_kernels for module in model.modules() if hasattr(module, "use_kernels")} == {False}


def test_the_square_experts_start_as_the_identity_and_keep_what_they_learn(encoder, tmp_path):
    model = StanceMoE.from_encoder(encoder, LABELS)
    for name in ("mean", "max", "attention", "cue", "contrast"):
        assert model.head.experts[name].projection.weight.equal(torch.eye(32))
    model.head.experts["max"].projection.weight.data += 1
    model.save_pretrained(tmp_path)
    assert StanceMoE.from_pretrained(tmp_path).head.experts["max"].projection.weight.equal(torch.eye(32) + 1)


@pytest.mark.parametrize("options", [{}, {"padding": True}])
@pytest.mark.parametrize("kind", [pd.Series, np.array, tuple, lambda x: Dataset.from_dict({"text": x})["text"]])
def test_the_pipeline_never_takes_a_column_for_one_post(kind, options, encoder):
    model = StanceMoE.from_encoder(encoder, LABELS)
    classify = pipeline("text-classification", model=model, tokenizer=model.tokenizer)
    with pytest.raises(StanceMoEError, match=r"list\(posts\)"):
        classify(kind(TEXTS[:4]), **options)
    assert len(classify(list(kind(TEXTS[:4])), **options)) == 4


@pytest.mark.parametrize("kind", ["trained", "few_shot_model", "zero_shot_model"])
def test_embeddings_go_in_and_hidden_states_come_out(kind, request):
    model = StanceMoE.from_pretrained(request.getfixturevalue(kind))
    batch = model.tokenizer(["He said no, but why", TEXTS[0]], padding=True, return_tensors="pt")
    expected, output = model(**batch).logits, model(**batch, output_hidden_states=True)
    assert len(output.hidden_states) == 4
    assert output.hidden_states[-1].shape[::2] == (2 * model.config.hypothesis_count, 32)
    torch.testing.assert_close(output.logits, expected)
    embeddings = model.get_input_embeddings()(batch.pop("input_ids")).detach().requires_grad_()
    given = model(**batch, inputs_embeds=embeddings).logits
    torch.testing.assert_close(given, expected)
    assert torch.autograd.grad(given[0, 1], embeddings)[0][0].any()


@pytest.mark.parametrize("name", ENCODERS)
@torch.no_grad()
def test_every_call_gives_the_encoders_own_hidden_states(name, encoder_of, monkeypatch):
    monkeypatch.setattr(shortcuts, "DIRECT_TOKENS", torch.inf if torch.backends.mkldnn.is_available() else 0)
    model = StanceMoE.from_encoder(encoder_of(name), LABELS)
    batch = model.tokenizer(TEXTS[0], return_tensors="pt")
    found = [model(**batch, output_hidden_states=True).hidden_states for _ in range(2)]
    torch.testing.assert_close(found, [model.encoder(**batch, output_hidden_states=True).hidden_states] * 2)


@pytest.mark.parametrize("kind", ["trained", "few_shot_model"])
@pytest.mark.parametrize("fold", ["", "fold-1"])
def test_offloaded_weights_give_the_same_scores(kind, fold, request, tmp_path):
    folder = request.getfixturevalue(kind) / fold
    held = StanceMoE.from_pretrained(folder)
    places = {name: "cpu" for name, _ in getattr(held, "folds", [held])[0].named_children()} | {"head": "disk"}
    offloaded = StanceMoE.from_pretrained(folder, device_map=places, offload_folder=tmp_path)
    assert any(parameter.is_meta for parameter in offloaded.parameters())
    torch.testing.assert_close(logits(offloaded, TEXTS[:3]), logits(held, TEXTS[:3]))


@pytest.mark.parametrize("change", ["none", "renamed", "other positions"])
def test_the_stock_forward_pass_takes_over_if_deberta_changes(change, encoder_of, monkeypatch, request):
    stock = AutoModel.from_pretrained(encoder_of("deberta-v3"))
    attention = type(stock.encoder.layer[0].attention.self)
    bias = attention.disentangled_attention_bias
    if change == "renamed":  # the size of the table comes from another attribute
        monkeypatch.setattr(attention, "pos_ebd_size", property(lambda _: 32, lambda *_: None), raising=False)
    elif change == "other positions":  # no error, but the far rows now count

        def with_far_rows(self, query, key, positions, table, scale):
            return bias(self, query, key, positions, table, scale) * table[0, 0]

        monkeypatch.setattr(attention, "disentangled_attention_bias", with_far_rows)
    shortcuts._trims_exactly.cache_clear()
    request.addfinalizer(shortcuts._trims_exactly.cache_clear)
    assert (shortcuts.fastest(stock, torch.ones(1, 5)) is stock) == (change != "none")


@pytest.mark.parametrize("change", ["training", "projection", "table", "precision"])
def test_kept_positions_follow_the_weights(change, encoder_of):
    model = StanceMoE.from_encoder(encoder_of("deberta-v3"), LABELS)
    batches = [model.tokenizer(text, return_tensors="pt") for text in ("Build", "Save the ferry", TEXTS[0][:30]) * 3]
    stack = model.encoder.encoder
    for parameter in stack.parameters():
        parameter.data *= 1 + 20 * (parameter.ndim > 1)  # so that positions matter
    states = torch.no_grad()(lambda batch: run_whole(model.encoder, **batch))
    states(batches[0])
    assert stack.layer[0].attention.self.key_proj.weight in shortcuts._PROJECTED
    if change == "training":
        model(**batches[1], labels=torch.tensor([0])).loss.backward()
        torch.optim.AdamW(model.parameters(), 0.05, fused=True).step()
    elif change == "precision":
        model.double()
    else:  # through .data, which torch does not count as a change
        changed = stack.rel_embeddings if change == "table" else stack.layer[0].attention.self.key_proj
        changed.weight.data[len(changed.weight) // 2 + 1, 3] += 1
    with ThreadPoolExecutor(4) as pool:
        for batch, found in zip(batches, pool.map(states, batches), strict=True):
            torch.testing.assert_close(found, model.encoder(**batch)[0], **{} if change == "precision" else TOLERANCE)
