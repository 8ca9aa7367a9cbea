"""The training labels that are most likely to be wrong."""

from typing import Any

import numpy as np

from ...store.run_record import RunRecord


def suspect_labels(record: RunRecord) -> list[dict[str, Any]]:
    """Every post that a model which never saw it labels otherwise, those whose own label scores lowest first."""
    scored, labels = record.out_of_fold, record.data.labels
    posts, probabilities, predicted = scored.posts, scored.probabilities, scored.predicted
    own = probabilities[np.arange(len(posts)), scored.gold]
    return [
        {"origin": posts.origins[row], "text": posts.texts[row]}
        | ({"target": posts.targets[row]} if posts.targets else {})
        | {
            "label": labels[scored.gold[row]],
            "label_score": round(float(own[row]), 6),
            "suggested_label": labels[predicted[row]],
            "suggested_score": round(float(probabilities[row].max()), 6),
        }
        for row in np.argsort(own, kind="stable")
        if predicted[row] != scored.gold[row]
    ]
