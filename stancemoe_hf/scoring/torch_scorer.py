"""A model in torch, in the precision that suits its device."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from torch import nn

from ..runtime.batching import Encoded, take
from ..runtime.devices import has_fast_bf16, packs_bf16, process_state
from ..runtime.precision import round_matrices
from ..runtime.processes import describe_device
from ..runtime.quantization import sharing_copy
from .int8 import checked_int8_twin, required_int8_twin, weights_digest
from .merging import merged, merging_margin
from .near_ties import lead
from .scorer import SavedModel
from .torch_model import Network, load_network, run_model


class TorchScorer(SavedModel):
    def __init__(self, model: str | Path, precision: str = "auto", loaded: Network | None = None) -> None:
        """`loaded` is that model in float32, where the caller has it already. It is left as it is."""
        super().__init__(model)
        network = sharing_copy(loaded) if loaded else load_network(self.name, self.tokenizer, "cpu")
        self._weights = weights_digest(network.parameters())  # a config of format 1 does not name a lone model's
        device = process_state().device
        self.margin = merging_margin(network) if precision == "auto" else None
        # The first of these scores every post. A second one, with the folds apart, scores its near ties again.
        first = network if self.margin is None else merged(network)
        self.networks: Any = nn.ModuleList([first, network] if self.margin else [first])
        if precision == "int8" or (precision == "auto" and device.type == "cpu"):
            twin = (required_int8_twin if precision == "int8" else checked_int8_twin)(first)
        else:
            twin = None
        if twin:
            self.networks[0], self.precision = twin, "int8"
        else:
            self.precision = precision if precision != "auto" else "bf16" if has_fast_bf16(device) else "fp32"
            if self.precision == "bf16":
                round_matrices(self.networks, packs_bf16(device))
            if device.type != "cpu":  # packed matrices cannot be moved
                self.networks.to(device)
        self.network = cast(Network, self.networks[0])
        self.device = describe_device(self.network.device.type) + ", with the folds merged," * (self.margin is not None)
        if precision != "auto":
            self.faster_route = "Without --precision, the fastest one that works here is used. "
        if "cascade" not in self.summary:
            self.faster_route += (
                "A cascade saves over a third of the time: "
                "run `stancemoe compact MODEL --output SMALL --unlabelled FILE` "
                "with a few thousand of the posts, then `stancemoe predict SMALL INPUT --ask MODEL`. "
                "SMALL alone is over ten times as fast, at a few points less F1."
            )

    def run(self, encoded: Encoded) -> tuple[NDArray, NDArray]:
        bf16 = self.precision == "bf16"
        logits, agreement = run_model(self.network, encoded, bf16)
        if self.margin and len(ties := np.flatnonzero(lead(logits) < self.margin)):
            logits[ties], agreement[ties] = run_model(self.networks[1], take(encoded, ties), bf16)
        return logits, agreement

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint} {self.margin} {self._weights}"
