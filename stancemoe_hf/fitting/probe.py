"""A linear probe: the model's last layers, fitted by logistic regression on what the untrained model hands them."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..stats.logistic import class_weights, fit_correction
from .features import Tokenised

# How far each kind of feature is expected to move a logit.
ZERO_SHOT_SPREAD, ENTAILMENT_SPREAD, EXPERT_SPREAD = 0.3, 0.7, 1.0
LONE_SPREAD = 3.0  # of the experts, where nothing else knows the answer


class Line(NamedTuple):
    weight: NDArray  # (labels, features)
    bias: NDArray

    def __call__(self, inputs: NDArray) -> NDArray:
        return inputs @ self.weight.T + self.bias


class Probe:
    """Its features are the experts' mixed output and then, if the model has an entailment head, that head's input."""

    def __init__(self, model: StanceMoEForSequenceClassification, class_balance: float) -> None:
        self.model, self.class_balance = model, class_balance
        self.hidden = model.head.classifier.in_features
        self.zero_shot: Line | None = None
        if model.entailment is not None:
            weight, bias = (x.detach().cpu().numpy() for x in model.entailment.classifier.parameters())
            self.zero_shot = Line(np.pad(weight, [(0, 0), (self.hidden, 0)]), bias)

    def inputs(self, features: Tokenised) -> NDArray:
        seen: list[Tensor] = []

        def read(batch: dict[str, Tensor]) -> Tensor:
            seen.clear()
            self.model(**batch)
            return torch.cat([values.float() for values in seen], 1)

        with ExitStack() as hooks:
            for layer in _classifiers(self.model.eval()):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])))
            return features.by_post(read, self.model.device)

    def fit(self, inputs: NDArray, targets: NDArray, calibrate_only: bool = False) -> Line:
        """`targets` are each row's probabilities. `calibrate_only` reads nothing but the zero-shot logits."""
        row_weights = targets @ class_weights(targets, self.class_balance)
        if self.zero_shot is None:
            (weight,), bias = fit_correction([inputs], [LONE_SPREAD], np.zeros_like(targets), targets, row_weights)
            return Line(weight, bias)
        start, others = self.zero_shot(inputs), 0 if calibrate_only else 1
        blocks = [start, *np.hsplit(inputs, [self.hidden])]
        spreads = [ZERO_SHOT_SPREAD, others * EXPERT_SPREAD, others * ENTAILMENT_SPREAD]
        (mix, *weights), bias = fit_correction(blocks, spreads, start, targets, row_weights)
        mix = mix + np.eye(len(mix))
        return Line(mix @ self.zero_shot.weight + np.hstack(weights), mix @ self.zero_shot.bias + bias)

    @torch.no_grad()
    def write(self, line: Line, model: StanceMoEForSequenceClassification) -> None:
        """Make `model`, a copy of the untrained one, answer as `line` does."""
        for layer, weight in zip(_classifiers(model), np.hsplit(line.weight, [self.hidden]), strict=False):
            layer.weight.copy_(torch.from_numpy(weight))
            layer.bias.zero_()
        layer.bias.copy_(torch.from_numpy(line.bias))


def _classifiers(model: StanceMoEForSequenceClassification) -> list[nn.Linear]:
    return [head.classifier for head in (model.head, model.entailment) if head is not None]
