"""Averaging the folds' trained layers into one encoder under their own heads, where that keeps the answers."""

from pathlib import Path

import numpy as np
import torch

from ..model.ensemble import StanceMoEEnsemble
from ..model.trunk import splits_exactly, trunk_names
from ..store.run_record import RunRecord
from .torch_model import Network, load_network, run_model, tokenizer_of

MIN_AGREEMENT = 0.994  # int8 changes a few labels too, and together they should keep 99%
MIN_WIDTH = 256  # a smaller model is not worth any changed label
CHECKED_POSTS = 48


def merge_if_checked(network: Network) -> bool:
    """Merge the folds of a loaded ensemble if training found that safe, and say whether it did."""
    if safe := (network.config.training_summary.get("merged_agreement") or 0) >= MIN_AGREEMENT:
        merge_folds(network)
    return safe and isinstance(network, StanceMoEEnsemble)


@torch.no_grad()
def merge_folds(ensemble: Network) -> None:
    """Give every fold the weighted mean of their encoders. All of it is then trunk, which runs once."""
    if not isinstance(ensemble, StanceMoEEnsemble):
        return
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


def merged_agreement(model: str | Path, record: RunRecord) -> float | None:
    """The share of labels that merging is expected to keep, or None where there is nothing to gain by it.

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
    apart = run_model(ensemble, encoded)[0]
    merge_folds(ensemble)
    moves, logits = run_model(ensemble, encoded)[0] - apart, scored.logits[record.kept_rows]
    return round(float(np.mean([(logits + move).argmax(1) == logits.argmax(1) for move in moves])), 4)
