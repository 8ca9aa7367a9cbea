"""The training labels that are most likely to be wrong, as the rows of a sheet in which they can be corrected."""

from typing import Any

import numpy as np

from ...data import Posts
from ...data.writing import distinct
from ...store.compact_record import CompactRecord
from ...store.run_record import RunRecord

COLUMNS = ["origin", "text", "target", "label", "label_score", "suggested_label", "suggested_score", "old_label"]


def suspect_labels(record: RunRecord | CompactRecord) -> list[dict[str, Any]]:
    """Every post that a model which never saw it labels otherwise, those whose own label scores lowest first."""
    scored, labels = record.held_out, record.data.labels
    posts, probabilities, predicted = scored.posts, scored.probabilities, scored.predicted
    texts, others = posts.texts, _other_columns(posts)
    own = probabilities[np.arange(len(posts)), scored.gold]
    return [
        {"origin": posts.origins[row], "text": texts[row]}
        | ({"target": posts.targets[row]} if posts.targets else {})
        | {
            "label": labels[scored.gold[row]],
            "label_score": round(float(own[row]), 6),
            "suggested_label": labels[predicted[row]],
            "suggested_score": round(float(probabilities[row].max()), 6),
            "old_label": labels[scored.gold[row]],
        }
        | {shown: posts.cells[row].get(name, "") for name, shown in others.items() if posts.cells}
        for row in np.argsort(own, kind="stable")
        if predicted[row] != scored.gold[row]
    ]


def sheet_columns(posts: Posts) -> list[str]:
    return [name for name in COLUMNS if name != "target" or posts.targets] + list(_other_columns(posts).values())


def _other_columns(posts: Posts) -> dict[str, str]:
    """The user's own columns that the sheet lacks, each with its name there."""
    used = (posts.columns.text, posts.columns.label, posts.columns.target)
    names = [name for name in dict.fromkeys(name for cells in posts.cells or [] for name in cells) if name not in used]
    return dict(zip(names, distinct([*COLUMNS, *names])[len(COLUMNS) :], strict=True))
