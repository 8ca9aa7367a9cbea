"""A model in torch, in the precision that suits its device."""

from pathlib import Path

from numpy.typing import NDArray

from ..runtime.batching import Encoded
from ..runtime.devices import has_fast_bf16, packs_bf16, process_state
from ..runtime.precision import round_matrices
from ..runtime.processes import describe_device
from .int8 import checked_int8_twin, required_int8_twin, weights_digest
from .merging import merge_if_checked
from .scorer import SavedModel
from .torch_model import load_network, run_model


class TorchScorer(SavedModel):
    def __init__(self, model: str | Path, precision: str = "auto") -> None:
        super().__init__(model)
        network = load_network(self.name, self.tokenizer, "cpu")
        self._weights = weights_digest(network.parameters())  # a config of format 1 does not name a lone model's
        self.merged = precision == "auto" and merge_if_checked(network)
        device = process_state().device
        if precision == "int8" or (precision == "auto" and device.type == "cpu"):
            twin = required_int8_twin(network) if precision == "int8" else checked_int8_twin(network)
        else:
            twin = None
        if twin:
            self.network, self.precision = twin, "int8"
        else:
            self.precision = precision if precision != "auto" else "bf16" if has_fast_bf16(device) else "fp32"
            if self.precision == "bf16":
                round_matrices(network, packs_bf16(device))
            self.network = network if device.type == "cpu" else network.to(device)  # packed matrices cannot be moved
        self.device = describe_device(self.network.device.type) + ", with the folds merged," * self.merged
        if precision != "auto":
            self.faster_route = "Without --precision, the fastest one that works here is used. "
        if "cascade" not in self.summary:
            self.faster_route += (
                "A cascade is several times as fast: run `stancemoe compact MODEL --output SMALL --unlabelled FILE` "
                "with a few thousand of the posts, then `stancemoe predict SMALL INPUT --ask MODEL`."
            )

    def run(self, encoded: Encoded) -> tuple[NDArray, NDArray]:
        return run_model(self.network, encoded, bf16=self.precision == "bf16")

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint} {self.merged} {self._weights}"
