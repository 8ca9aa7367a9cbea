import json

import datasets
import numpy as np
import pandas as pd
import pytest

from stancemoe_hf import Predictor, StanceMoEError, StanceMoEForSequenceClassification, StanceMoETokenizer, explain
from stancemoe_hf.cli import main
from stancemoe_hf.scoring import int8
from stancemoe_hf.tasks.explain import TokenisedPost, explain_post
from tests.conftest import on_cpu
from tests.encoders import LABELS, TEXTS

POST = "The mayor claims the bridge is cheap, but the Bridge will close the ferry"


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor(trained, precision="fp32")


@pytest.mark.parametrize("folder", ["", "fold-1"])
def test_the_experts_shares_add_up_to_the_models_logits(trained, folder):
    (found,) = explain(trained / folder, POST, precision="fp32")
    logits = Predictor(trained / folder, precision="fp32")([POST]).logits[0]
    assert pd.DataFrame(found["expert_logits"]).sum(axis=1).tolist() == pytest.approx(logits, abs=1e-4)
    assert sum(found["gate_weights"].values()) == pytest.approx(1)
    assert found["label"] == LABELS[logits.argmax()]
    assert (found["cues"], found["contrast_markers"], found["shortened"]) == (["claims"], ["but"], False)


def test_an_effect_is_what_the_score_loses_without_the_word(predictor):
    found = explain_post(predictor.scorer.network, POST.replace(",", ""))
    assert found["words"]
    for entry in found["words"]:
        rest = " ".join(word for word in found["text"].split() if word.lower() != entry["word"].lower())
        left = predictor([rest]).probabilities[0, LABELS.index(found["label"])]
        assert entry["effect"] == pytest.approx(found["score"] - left, abs=1e-4)


def test_the_gradient_finds_most_of_what_trying_every_word_finds(predictor):
    found, best = [], []
    for text in TEXTS[180:200]:
        for effects, words in ((found, 2), (best, 100)):
            effects += [
                entry["effect"] for entry in explain_post(predictor.scorer.network, text, words=words)["words"][:1]
            ]
    assert sum(found) > 0.7 * sum(best)


@pytest.mark.parametrize("name", ["bert", "roberta", "deberta-v3", "modernbert", "albert"])
def test_a_long_post_costs_few_passes_and_keeps_its_words_in_place(encoder_of, name):
    tokenizer = StanceMoETokenizer.from_pretrained(encoder_of(name))
    tokenizer = StanceMoETokenizer.wrap(tokenizer, 96, target="the tunnel", keep_end=0.5)
    model = StanceMoEForSequenceClassification.from_encoder(encoder_of(name), LABELS, tokenizer=tokenizer)
    text, passes = f"{' '.join(TEXTS[:9])} unread {' '.join(TEXTS[9:18])} However, zebras swim", []
    model.register_forward_hook(lambda _, __, output: passes.append(len(output.logits)))
    found, post = explain_post(model, text), TokenisedPost(tokenizer, text, None)
    assert sum(passes) == 12
    assert found["shortened"] and found["contrast_markers"][-1] == "However"
    assert not {"unread", "tunnel"} & set(post.words)
    assert tokenizer.decode(np.take(post.inputs["input_ids"], post.words["zebras"])).strip() == "zebras"


@pytest.mark.parametrize("text", ["?!", "ferry", "half \ud83d", "[SEP] 渡轮 ⛴️ العَبّارة", "x" * 100_000])
def test_any_text_can_be_explained(predictor, text):
    assert explain_post(predictor.scorer.network, text)["score"] == pytest.approx(
        predictor([text]).probabilities.max(), 1e-4
    )


def test_targets_come_from_the_option_or_a_column(trained_with_targets):
    frame = pd.DataFrame({"text": [POST] * 2, "target": ["bridge", "ferry"]})
    bridge, ferry = explain(trained_with_targets, frame)
    assert bridge["logits"] != ferry["logits"]
    assert explain(trained_with_targets, [POST], target="ferry") == [ferry]
    with pytest.raises(StanceMoEError, match="--target"):
        explain(trained_with_targets, POST)


def test_the_command(trained, capsys):
    assert main(["explain", str(trained), POST, "\x1b[2J ferry"]) == 0
    printed = capsys.readouterr().out
    assert "contrast markers: but" in printed and "\x1b" not in printed
    assert main(["explain", str(trained), POST, "--json", "--words", "0"]) == 0
    assert [found["words"] for found in json.loads(capsys.readouterr().out)] == [[]]
    assert main(["explain", str(trained), " "]) == 1
    assert "blank" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [pd.Series, np.array, lambda posts: datasets.Dataset.from_dict({"x": posts})["x"]])
def test_a_column_of_posts_gets_one_explanation_a_post(trained, kind):
    assert explain(trained, kind(TEXTS[:2]), words=0) == explain(trained, TEXTS[:2], words=0)


@pytest.mark.parametrize("name", ["zero_shot_model", "few_shot_model"])
def test_an_entailment_head_has_a_share_of_the_logits(name, request, capsys):
    model = request.getfixturevalue(name)
    (found,) = explain(model, POST.replace(",", ""), words=2, precision="fp32")
    predictor = Predictor(model, precision="fp32")
    assert list(found["expert_logits"]) == [*found["gate_weights"], "entailment"]
    logits = predictor(found["text"]).logits[0]
    assert pd.DataFrame(found["expert_logits"]).sum(axis=1).tolist() == pytest.approx(logits, abs=1e-4)
    network = predictor.scorer.network
    left = TokenisedPost(network.tokenizer, found["text"], None).scores_without(network, [["mayor"], ["cheap"]])
    rest = [found["text"].replace(word, "") for word in (" mayor", " cheap")]
    np.testing.assert_allclose(left, predictor(rest).probabilities, atol=1e-5)
    assert main(["explain", str(model), POST]) == 0
    assert "entailment" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["trained", "zero_shot_model"])
def test_the_score_is_that_of_predict_where_it_runs_in_bf16(name, request, monkeypatch):
    monkeypatch.setattr("stancemoe_hf.scoring.torch_scorer.has_fast_bf16", lambda _: True)
    model = request.getfixturevalue(name)
    (found,), predictor = explain(model, POST, words=1), Predictor(model)
    assert predictor.precision == "bf16"
    assert list(found["logits"].values()) == pytest.approx(predictor(POST).logits[0], abs=1e-6)


@on_cpu
def test_the_score_is_that_of_predict_where_it_runs_in_int8(trained, monkeypatch, tmp_path):
    monkeypatch.setattr(int8, "MIN_WIDTH", 0)
    monkeypatch.setattr(int8, "_speedup", lambda width: 2)
    monkeypatch.setattr(int8.constants, "HF_ASSETS_CACHE", tmp_path)
    for precision in ("auto", "fp32"):
        (found,), predictor = explain(trained, POST, precision=precision), Predictor(trained, precision=precision)
        assert found["words"] and predictor.precision == precision.replace("auto", "int8")
        assert list(found["logits"].values()) == pytest.approx(predictor(POST).logits[0], abs=1e-5)
