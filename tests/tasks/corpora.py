"""Made-up corpora with known labels, and a coder who copies them."""

import json

import numpy as np
import pandas as pd
from scipy.special import softmax

from stancemoe_hf import sample

STANCES = ["against", "favor", "none"]
SCORES = [f"score_{stance}" for stance in STANCES]


def predictions(posts=2000, seed=0):
    """Party b is small and favours more. The model never saw `truth`, and leans towards none."""
    random = np.random.default_rng(seed)
    party = random.choice(["a", "b"], posts, p=[0.85, 0.15])
    truth = np.where(
        party == "a", random.choice(3, posts, p=[0.6, 0.3, 0.1]), random.choice(3, posts, p=[0.1, 0.8, 0.1])
    )
    scores = softmax(1.5 * (random.normal(size=(posts, 3)) + 1.7 * np.eye(3)[truth]) + [0, 0, 1], 1).round(6)
    own = {
        "id": [str(1_700_000_000_000_000_001 + row) for row in range(posts)],
        "text": [f"@someone post {row}\nin two lines" for row in range(posts)],
        "party": party,
        "date": (pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 91 * 24, posts), "h")).astype(str),
        "likes": random.lognormal(1, 1, posts).round(),
        "author": random.integers(0, posts // 4, posts),
        "truth": np.array(STANCES)[truth],
        "predicted_label": np.array(STANCES)[scores.argmax(1)],
        "score": scores.max(1),
    }
    return pd.DataFrame(own | dict(zip(SCORES, scores.T, strict=True)))


def read(path):
    return pd.DataFrame(map(json.loads, path.read_text().splitlines()))


def coded(corpus, folder, size=100, name="sheet.jsonl", **options):
    sheet = read(sample(corpus, folder / name, size, **options))
    return sheet.assign(label=sheet.truth)


def figures(rows):
    return np.array([[np.nan if x is None else x for x in row.values() if not isinstance(x, str)] for row in rows])
