"""Starts the classifier from a logistic regression, so that a random head's noise does not undo the encoder."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from .features import Features

STRENGTH = 0.01  # scikit-learn's C, on standardised features


@torch.no_grad()
def classifier_inputs(model: Any, features: Features) -> NDArray:
    """What the untrained model hands its last layer for each post. It is the same in every fold."""
    classifier, seen = model.head.classifier, []
    inputs = np.empty((len(features.lengths), classifier.in_features))
    with classifier.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        for rows, batch in features.batches(model.eval().device):
            model(**batch)
            inputs[rows] = seen.pop().float().cpu().numpy()
    return inputs


def fit_probe(inputs: NDArray, gold: NDArray, class_balance: float) -> dict[str, torch.Tensor]:
    """The weight and bias of a linear layer."""
    scaler = StandardScaler().fit(inputs)
    row_weights = np.bincount(gold)[gold] ** -float(class_balance)
    probe = LogisticRegression(C=STRENGTH, max_iter=1000)
    probe.fit(scaler.transform(inputs), gold, row_weights / row_weights.mean())
    weight = probe.coef_ / scaler.scale_
    line = torch.tensor(np.column_stack([weight, probe.intercept_ - weight @ scaler.mean_])).float()
    if len(line) == 1:  # two classes give one row
        line = torch.cat([-line, line]) / 2
    return {"weight": line[:, :-1], "bias": line[:, -1]}
