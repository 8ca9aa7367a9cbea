import json

import pandas as pd

from tests.tasks.corpora import predictions
from training.estimates import main


def test_coverage_and_worth_are_measured_and_saved(tmp_path):
    predictions(600).to_csv(tmp_path / "made-up.csv", index=False)
    options = f"--gold truth --by date --period month --sizes 60 --draws 60 --output {tmp_path / 'results.json'}"
    main(["checked", str(tmp_path / "made-up.csv"), *options.split()])
    found = json.loads((tmp_path / "results.json").read_text())["checked"]["made-up"]
    assert found["shares, 60"]["worth"] > 1.3
    assert found["own groups, 60"]["width"] > found["shares, 60"]["width"]
    assert min(case["coverage"] for case in found.values() if isinstance(case, dict)) > 0.88


def test_other_topics_are_withheld_and_other_balances_are_not(posts_file, tmp_path):
    recipes = pd.DataFrame({"text": [f"Whisk {n} eggs and bake." for n in range(90)], "label": ["a", "b"] * 45})
    recipes.to_csv(tmp_path / "food.csv", index=False)
    main(
        ["likeness", str(posts_file), str(tmp_path / "food.csv"), "--draws", "4", "--output", str(tmp_path / "a.json")]
    )
    found = json.loads((tmp_path / "a.json").read_text())["likeness"]["posts and food"]
    assert (found["other balance"]["withheld"], found["other topic"]["withheld"]) == (0, 1)
