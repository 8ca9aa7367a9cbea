"""Averaging the folds' trained layers into one encoder under their own heads, where that keeps the answers."""

from pathlib import Path
from typing import cast

import numpy as np
import torch

from ..model.ensemble import StanceMoEEnsemble
from ..model.trunk import splits_exactly, trunk_names
from ..runtime.quantization import sharing_copy
from ..store.run_record import RunRecord
from .near_ties import lead, least_threshold
from .torch_model import Network, load_network, run_model, tokenizer_of

AGREEMENT = 0.996  # int8 changes a few labels too, and together they should keep 99%
MAX_RESCORED = 0.1  # more would cost what merging saves
MIN_WIDTH = 256  # a smaller model is not worth any changed label
CHECKED_POSTS = 48


def merging_margin(network: Network) -> float | None:
    """The lead under which a merged ensemble asks its folds, or None unless training found that merging pays."""
    return network.config.training_summary.get("merging_margin") if isinstance(network, StanceMoEEnsemble) else None


@torch.no_grad()
def merged(apart: Network) -> StanceMoEEnsemble:
    """A twin whose folds all have the weighted mean of their encoders. All of it is then trunk, which runs once."""
    ensemble = cast(StanceMoEEnsemble, sharing_copy(apart))
    config, encoder = ensemble.config, ensemble.folds[0].encoder
    total, shared = sum(config.fold_weights), trunk_names(encoder, config.frozen_layers)
    used = [
        (fold.encoder, weight / total)
        for fold, weight in zip(ensemble.folds, config.fold_weights, strict=True)
        if weight
    ]
    means = {
        name: torch.nn.Parameter(torch.stack([share * own.get_parameter(name) for own, share in used]).sum(0))
        for name, _ in encoder.named_parameters()
        if name not in shared
    }
    for fold in ensemble.folds:
        fold.encoder.load_state_dict(means, strict=False, assign=True)
    for part in (ensemble, *ensemble.folds):
        part.config.frozen_layers = encoder.config.num_hidden_layers
    ensemble.shares_trunk = True
    return ensemble


def measure_margin(model: str | Path, record: RunRecord) -> float | None:
    """The least margin with which merging is expected to keep the labels, or None where it would gain nothing.

    The ensemble knows its training posts by heart, so few of their labels would change. What is measured is how far
    the logits move on the least sure of them. Each such move is then tried on every out-of-fold score.
    """
    ensemble = load_network(model)
    config, layers = ensemble.config, ensemble.config.text_config.num_hidden_layers
    if len(record.kept) < 2 or config.frozen_layers == layers or config.text_config.hidden_size < MIN_WIDTH:
        return None
    if not splits_exactly(ensemble.folds[0].encoder, layers):
        return None
    scored = record.out_of_fold
    confidence = scored.probabilities[record.kept_rows].max(1)
    posts = scored.posts.take(record.kept_rows[np.argsort(confidence, kind="stable")[:CHECKED_POSTS]])
    encoded = tokenizer_of(ensemble)(posts.texts, posts.targets)
    moves = run_model(merged(ensemble), encoded)[0] - run_model(ensemble, encoded)[0]
    logits = scored.logits[record.kept_rows]
    moved = np.concatenate(logits + moves[:, None])
    margin = least_threshold(lead(moved), moved.argmax(1) == np.tile(logits.argmax(1), len(moves)), AGREEMENT)
    return round(margin, 4) if (lead(moved) < margin).mean() <= MAX_RESCORED else None
