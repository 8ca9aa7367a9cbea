"""Writes model_card/README.md from record.json, which holds no posts.

python model_card/generate.py               from the record as it is
python model_card/generate.py MODEL TEST    first measure MODEL, trained on the Reddit data, on their test file
"""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from stancemoe_hf import Predictor, RunRecord, StanceMoEEnsembleConfig
from stancemoe_hf.data import read_posts
from stancemoe_hf.runtime.files import read_json, write_json
from stancemoe_hf.store.card import model_card
from stancemoe_hf.store.run_record import Scored

HERE = Path(__file__).parent
PAIRS = [("Israel", "Palestine"), ("Israeli", "Palestinian"), ("Israelis", "Palestinians")]
SWAP = {one.lower(): other for pair in PAIRS for one, other in (pair, pair[::-1])}
NAMES = re.compile(rf"\b({'|'.join(SWAP)})\b", re.IGNORECASE)
# These words give a side away and have no mirror image, so a swap would not reverse a post that holds one.
ONE_SIDED = re.compile(r"hamas|idf|zion|jew|gaza|arab|muslim|islam|semit|netanyahu|west bank", re.IGNORECASE)
# Model-written. None takes a side.
NEUTRAL = [
    "The lecture on the history of {} starts at six.",
    "What time zone is {} in?",
    "My atlas has a map of {} on page forty.",
    "Does anyone know a good introductory book about {}?",
    "The news had a segment on {} this morning.",
    "Olives are grown in {}.",
    "Officials from {} attended the meeting, according to the agency.",
    "Our class is studying the climate of {} this week.",
    "How do you spell {} in French?",
    "A documentary about {} airs on Tuesday.",
]
CREDIT = (
    "The data are Reddit comments on the Israel-Palestine conflict, labelled by Ali et al. (arXiv 2502.00414; "
    "github.com/jami78/Conflict-Bias-Eval). This model was trained on their validation file and scored on their test "
    "file, so its scores cannot be compared with theirs."
)


def measure(folder: str, test_file: str) -> dict[str, Any]:
    predictor, record = Predictor(folder), RunRecord.load(folder)
    posts, neutral = read_posts(test_file, known_labels=predictor.labels), predictor.labels.index("Neutral")
    test = Scored(posts, record.data.ids(posts), predictor(posts.texts).logits)
    texts, said = test.posts.texts, test.predicted
    named = np.array([bool(NAMES.search(text)) for text in texts])
    rows = [row for row in np.flatnonzero(named & (said != neutral)) if not ONE_SIDED.search(texts[row])]
    swapped = predictor([NAMES.sub(lambda name: SWAP[name[0].lower()], texts[row]) for row in rows]).label_ids
    written = predictor([text.format(side) for text in NEUTRAL for side in PAIRS[0]]).label_ids
    flipped, mentions = (swapped != neutral) & (swapped != said[rows]), said[named & (test.gold == neutral)]
    stored = StanceMoEEnsembleConfig.from_pretrained(folder).to_dict()
    config = {key: value for key, value in stored.items() if not key.endswith(("_ids", "_words", "_path"))}
    config["training_summary"]["test"] = test.metrics(predictor.labels)
    return {
        "config": config,
        "recipe": {key: value for key, value in record.settings["recipe"].items() if not key.endswith("_words")},
        "limits": {
            "flipped": [int(flipped.sum()), len(rows)],
            "unchanged": [int((swapped == said[rows]).sum()), len(rows)],
            "neutral_given_stance": [int((mentions != neutral).sum()), len(mentions)],
            "written_given_stance": [int((written != neutral).sum()), len(written)],
        },
    }


def render(record: dict[str, Any]) -> str:
    share = {name: f"{count} of {total} ({count / total:.0%})" for name, (count, total) in record["limits"].items()}
    config = StanceMoEEnsembleConfig(**record["config"])
    config.training_summary = config.training_summary | {
        "dataset": "Reddit conflict comments (Ali et al.)",
        "dataset_id": "Conflict-Bias-Eval",
        "score_notes": [CREDIT],
        "notes": [
            "Swapping the two sides' names should reverse a stance. Of the test posts that were given a stance and "
            f"refer to the sides by those names alone, {share['flipped']} were reversed and {share['unchanged']} kept "
            "their label.",
            f"Of the test posts labelled Neutral that name a side, {share['neutral_given_stance']} were given a "
            f"stance. So were {share['written_given_stance']} model-written sentences that merely name one.",
        ],
    }
    return model_card(config, record["recipe"]["max_length"])


if __name__ == "__main__":
    if sys.argv[1:]:
        write_json(HERE / "record.json", measure(*sys.argv[1:]))
    (HERE / "README.md").write_text(render(read_json(HERE / "record.json")), encoding="utf-8")
