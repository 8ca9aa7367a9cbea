from types import SimpleNamespace

import pytest

from stancemoe_hf import StanceMoEError
from stancemoe_hf.fitting import preflight
from stancemoe_hf.fitting.building import build_model, tokenizer_for
from stancemoe_hf.fitting.recipe import Recipe, load_recipe, recipe_names
from stancemoe_hf.model.question import Question


def test_paper_is_table_3_and_nothing_more():
    table = {"max_length": 128, "batch_size": 16, "epochs": 10, "learning_rate": 5e-5, "folds": 10, "seed": 42}
    assert load_recipe("paper") == Recipe("paper", "google-bert/bert-base-uncased", label_smoothing=0.25, **table)


def test_built_in_recipes_load_and_multilingual_has_both_languages():
    recipes = {name: load_recipe(name) for name in recipe_names()}
    assert {"default", "fast", "multilingual", "paper"} <= set(recipes)
    assert {"but", "لكن"} <= set(recipes["multilingual"].contrast_words)


def test_a_changed_recipe_does_not_keep_a_built_in_name(tmp_path):
    (tmp_path / "paper.yaml").write_text('epochs: 1\nguess_target: "false"')
    assert [load_recipe("paper", epochs=n).name for n in (10, 1)] == ["paper", "modified paper"]
    mine = load_recipe(tmp_path / "paper.yaml")
    assert (mine.name, mine.guess_target) == ("paper.yaml", False)


def test_few_rows_get_more_epochs_unless_epochs_are_named():
    assert [load_recipe().epochs_for(rows) for rows in (30, 240, 5000)] == [8, 4, 2]
    assert load_recipe(epochs=1).epochs_for(30) == 1


@pytest.mark.parametrize(
    ("settings", "frozen"),
    [({}, 0), ({"min_trained_layers": 2}, 1), ({"frozen_share": 0.83}, 2), ({"frozen_share": 0}, 0)],
)
def test_a_shallow_encoder_keeps_layers_to_train_unless_the_share_is_named(settings, frozen, encoder):
    recipe = load_recipe(encoder=encoder, **settings)
    assert build_model(recipe, ["a", "b"], tokenizer_for(recipe, Question())).config.frozen_layers == frozen


def test_too_little_free_memory_draws_a_notice(encoder, caplog, monkeypatch):
    monkeypatch.setattr(preflight, "uses_cpu", lambda: True)
    preflight.report_memory(load_recipe(encoder=encoder))
    assert not caplog.text
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    preflight.report_memory(load_recipe(encoder=encoder))
    assert "smaller --recipe" in caplog.text


def test_a_file_changes_its_base_and_options_change_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: paper\nlearning_rate: 2e-5\nepochs: 2\ncontrast_words: danish.txt")
    (tmp_path / "danish.txt").write_text("men\r\n\r\n på trods af \r\n", encoding="utf-16")
    recipe = load_recipe(tmp_path / "mine.yaml", epochs=7, folds=None)
    assert (recipe.learning_rate, recipe.epochs, recipe.folds) == (2e-5, 7, 10)
    assert recipe.contrast_words == ["men", "på trods af"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "no setting 'epoch'"),
        ("epochs: many", "epochs is .*integer"),
        ("epochs:", "epochs is .*integer"),
        ("folds: 1", "equal to 2"),
        ("guess_target: perhaps", "boolean"),
        ("learning_rate: .nan", "finite"),
        ("base: best", "base must be"),
        ("- 3", "setting: value"),
        ("a: [", "not valid YAML"),
        ("target_template: about it", "must hold"),
        ("target_template: {target}", "must hold"),
        ("cue_words: klingon", "no word list"),
    ],
)
def test_mistakes_in_a_file_are_named(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(StanceMoEError, match=message):
        load_recipe(tmp_path / "mine.yaml")


def test_a_template_of_ones_own_is_not_mixed_with_the_built_in_ones():
    recipe = load_recipe(target_template="Jeg er for {target}.")
    assert (recipe.opposing_template, recipe.rival_template) == (None, None)
