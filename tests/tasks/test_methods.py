from stancemoe_hf import report, train


def text_of(model, folder):
    return " ".join(report(model, folder / "report.html").read_text(encoding="utf-8").split())


def test_the_paragraph_states_the_epochs_that_ran_and_the_target_that_was_read(posts_file, tiny_recipe, tmp_path):
    train(posts_file, tmp_path / "model", recipe=tiny_recipe, folds=2, epochs=1, min_steps=12, guess_target=True)
    page = text_of(tmp_path / "model", tmp_path)
    assert "for 2 epochs" in page
    assert "the hypothesis “<bdi>about Bridge</bdi>”" in page
    assert "kept at its last epoch" in page and "best epoch" not in page


def test_a_model_of_few_labels_is_not_called_fine_tuned(few_shot_model, tmp_path):
    page = text_of(few_shot_model, tmp_path)
    assert "each of the hypotheses" in page and "entailment head" in page and "regularised logistic regression" in page
    assert "Better than zero-shot?" in page and 'alt="Macro-F1 by the number of labels"' in page
    assert not any(words in page for words in ("fine-tuned", "AdamW", "Epoch kept", "None"))
