import json

from training.answers import main


def study(capsys, *arguments):
    main([str(argument) for argument in arguments])
    return json.loads(capsys.readouterr().out)


def test_shares_are_corrected_from_out_of_fold_rows_alone(trained, capsys):
    found = study(capsys, "shares", trained, "--draws", 100, "--sizes", 20, 200)
    small, large = found["corpora"]
    assert found["labelled_posts"] == 180
    assert large["interval_width"] < small["interval_width"]


def test_the_named_words_move_the_score_more_than_random_ones(trained, capsys):
    found = study(capsys, "explanations", trained, "--posts", 40, "--words", 2)
    assert (
        found["drop_without_top_words"] > found["drop_without_random_words"] + 2 * found["standard_error_of_difference"]
    )


def test_flipped_labels_are_among_the_suspects(posts_file, tiny_recipe, capsys):
    found = study(capsys, "review", posts_file, "--recipe", tiny_recipe)
    assert found["flipped"] == 9
    assert 0 < found["top"][-1]["flipped"] <= 9
