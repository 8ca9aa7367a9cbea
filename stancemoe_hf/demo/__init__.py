"""A small run from end to end, on posts about an invented town's choice between a bridge and its ferry.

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
SETTINGS: dict[str, Any] = {"recipe": "small", "epochs": 4}


def demo(output: str | Path = "stancemoe-demo", **settings: Any) -> tuple[list[dict[str, Any]], Path]:
    """Train an ensemble under `output`. Returns the stock pipeline's answers to `EXAMPLES`, and the report's path."""
    from transformers import pipeline

    from .. import report, train

    model, page = (Path(output).expanduser() / name for name in ("model", "report.html"))
    train(POSTS, model, **SETTINGS | settings)
    answers = pipeline("text-classification", model=str(model))(EXAMPLES)
    report(model, page)
    return answers, page
