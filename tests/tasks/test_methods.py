from stancemoe_hf import report, train


def test_the_paragraph_states_the_epochs_that_ran_and_the_target_that_was_read(posts_file, tiny_recipe, tmp_path):
    train(posts_file, tmp_path / "model", recipe=tiny_recipe, folds=2, epochs=1, min_steps=12, guess_target=True)
    page = " ".join(report(tmp_path / "model", tmp_path / "report.html").read_text().split())
    assert "for up to 2 epochs" in page
    assert "second segment “about Bridge”" in page
