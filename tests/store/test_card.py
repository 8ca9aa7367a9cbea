import shutil

import pytest
from huggingface_hub import ModelCard
from transformers import BertConfig

from stancemoe_hf import StanceMoEConfig, StanceMoETokenizer
from stancemoe_hf import StanceMoEForSequenceClassification as StanceMoE
from stancemoe_hf.fitting.recipe import BUILT_IN, load_recipe
from stancemoe_hf.store.card import model_card
from stancemoe_hf.store.hub_card import card_files
from tests.encoders import LABELS, tokenizer_of


def card_of(**settings):
    return model_card(StanceMoEConfig(text_config=BertConfig(), **settings))


def pushed(ours, theirs=None):
    return {name: text.decode() for name, text in card_files(ours, theirs, "lab/model", []).items()}


def test_users_text_stays_text(encoder):
    tokenizer = StanceMoETokenizer.wrap(tokenizer_of("wordpiece"), 64, target="![x](y)\n# {name}")
    text = model_card(StanceMoE.from_encoder(encoder, ["<b>a|b", "*c*"], tokenizer=tokenizer).config)
    assert r"\<b\>a\|b, \*c\*. The target is \!\[x\](y) \# {name}." in text


@pytest.mark.parametrize("recipe", ["default", "medium", "small", "multilingual", "paper"])
def test_the_terms_of_each_recipes_encoder_are_stated(recipe):
    card = ModelCard(card_of(encoder_name=load_recipe(BUILT_IN / f"{recipe}.yaml").encoder))
    assert card.data.license == ("apache-2.0" if recipe == "paper" else "mit")
    assert ("non-commercial" in card.text) == (recipe != "paper")
    assert "transformers>=5.20" in card.text


def test_no_licence_is_made_up(trained):
    assert ModelCard.load(trained / "README.md").data.license == "unknown"


def test_the_revision_and_licence_of_a_hub_encoder_are_recorded(encoder, tmp_path, monkeypatch):
    repo, commit = tmp_path / "models--lab--encoder", "ab12" * 10
    snapshot = shutil.copytree(encoder, repo / "snapshots" / commit)
    (snapshot / "README.md").write_text("---\nlicense: cc-by-sa-4.0\n---\n")
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    card = ModelCard(model_card(StanceMoE.from_encoder("lab/encoder", LABELS).config))
    assert (card.data.license, card.data.base_model) == ("cc-by-sa-4.0", "lab/encoder")
    assert f"revision {commit}" in card.text


def test_a_zero_shot_card_says_what_it_is(zero_shot_model):
    text = (zero_shot_model / "README.md").read_text()
    hypotheses = StanceMoETokenizer.from_pretrained(zero_shot_model).question.sentences(None)
    for part in ("untrained", "not calibrated", *hypotheses):
        assert part in text
    assert "It learned" not in text


def test_the_student_of_a_zero_shot_model_claims_no_labels():
    assert "has seen no labelled post" in card_of(training_summary={"calibrated": False})


def test_a_card_that_we_pushed_is_renewed_but_not_the_owners_licence():
    first, second = card_of(encoder_license="mit"), card_of(encoder_license="apache-2.0", id2label={0: "Aye", 1: "Nay"})
    held = pushed(first)["README.md"]
    assert pushed(second, held) == pushed(second)
    for theirs in (held.replace("license: mit", "license: gpl-3.0"), "---\nlicense: gpl-3.0\n---\n"):
        once = pushed(second, theirs)["README.md"]
        for card in map(ModelCard, (once, pushed(second, once)["README.md"])):
            assert (card.data.license, "Aye" in card.text) == ("gpl-3.0", True)


def test_a_card_that_was_edited_on_the_hub_is_kept():
    held = pushed(card_of())["README.md"]
    for edited in (held.replace("## Use", "Ask us first.\n\n## Use"), held + "Cite us."):
        assert list(pushed(card_of(), edited)) == ["model_card.md"]
