"""A small study from end to end, on posts about an invented town's choice between a bridge and its ferry.

The posts are model-written and model-labelled. They show how the tool works, and nothing about its quality.
"""

from pathlib import Path
from typing import Any

POSTS = Path(__file__).with_name("model_written_posts.csv")
EXAMPLES = [
    "The boat broke down again. We need that bridge.",
    "A bridge would ruin the harbour. Save the ferry!",
    "Officials said the vote will be held in March.",
]
LABELS = ["Pro-Bridge", "Pro-Ferry", "Neutral"]
CHECKED_POSTS = 60
SETTINGS: dict[str, Any] = {"recipe": "fast"}


def demo(output: str | Path = "stancemoe-demo", **settings: Any) -> tuple[list[dict[str, Any]], Path]:
    """Run a study under `output`: shares.csv and shares.png from a zero-shot model, and then a trained ensemble.

    Returns the stock pipeline's answers to `EXAMPLES`, and the path of the ensemble's report.
    """
    from transformers import pipeline

    from ..fitting.entailment import find_head
    from ..fitting.recipe import load_recipe
    from ..store.locating import find_config
    from ..tasks.report.page import report
    from ..tasks.train import train

    folder, recipe = Path(output).expanduser(), load_recipe(**SETTINGS | settings)
    find_config(recipe.encoder, "encoder")
    if find_head(recipe.encoder):
        _shares_without_training(folder, SETTINGS | settings)
    train(POSTS, folder / "model", recipe=recipe)
    answers = pipeline("text-classification", model=str(folder / "model"))(EXAMPLES)
    return answers, report(folder / "model", folder / "report.html")


def _shares_without_training(folder: Path, settings: dict[str, Any]) -> None:
    import pandas as pd

    from ..tasks.predict import predict
    from ..tasks.sample import sample
    from ..tasks.shares import shares
    from ..tasks.zero_shot import zero_shot

    posts, labelled = pd.read_csv(POSTS), folder / "labelled.csv"
    model = zero_shot(folder / "zero-shot", labels=LABELS, **settings)
    predict(model, posts[["text"]], labelled)
    sheet = pd.read_csv(sample(labelled, folder / "sheet.csv", size=CHECKED_POSTS))
    sheet["label"] = sheet["text"].map(posts.set_index("text")["label"])  # in place of a coder
    shares(model, labelled, checked=sheet, output=folder / "shares.csv", plot=folder / "shares.png")
