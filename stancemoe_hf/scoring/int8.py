"""A model's int8 twin, and whether it is right and faster on this machine."""

import copy
import hashlib
import logging
import platform
import timeit
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import constants
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..model.errors import StanceMoEError
from ..model.shortcuts import CPU, with_fast_products
from ..runtime.batching import CPU_TOKENS
from ..runtime.devices import packs_bf16
from ..runtime.precision import round_matrices
from ..runtime.quantization import Int8Linear, TokenQuantizer, quantize

logger = logging.getLogger(__name__)

MIN_WIDTH = 512  # in a narrower encoder, rounding the tokens costs about what the products save
MAX_ERROR = 0.1  # of the output's own size
MIN_SPEEDUP = 1.2
# Model-written. They are fixed, so that a post's score owes nothing to the other posts of a run.
CALIBRATION_POST = (
    "I really think the new plan is a waste of money, but my neighbours love it! #traffic "
    "Great news today: the council finally voted 7-2 for it. Thanks @mayor, what took you so long?"
)
CHECK_POSTS = [
    "Best decision in years, and I back it all the way.",
    "This is a disgrace. Nobody asked for it!! #no",
    "The committee meets again on Tuesday at 10.",
    "Not sure yet, although they do have a point",
]


def int8_twin(model: PreTrainedModel, *, trunk_only: bool = False) -> PreTrainedModel:
    """`model` with its encoder in int8, unchecked. `model` itself is left as it is.

    With `trunk_only`, only the frozen layers are rounded, for a caller that uses `run_trunk` alone.
    """
    return quantize(model, partial(_outputs, posts=[CALIBRATION_POST], trunk_only=trunk_only))


def checked_int8_twin(model: PreTrainedModel, *, trunk_only: bool = False) -> PreTrainedModel | None:
    """The twin, or None where int8 is unavailable, not faster, or too far from float32.

    The verdict is kept for this model and machine, so that every run takes the same path.
    """
    width = model.config.text_config.hidden_size
    if model.device.type != "cpu" or width < MIN_WIDTH or (trunk_only and not model.config.frozen_layers):
        return None
    file = _verdict_file(model, trunk_only)
    if (verdict := file.read_text(errors="replace") if file.is_file() else "") in ("int8", "float"):
        return int8_twin(model, trunk_only=trunk_only) if verdict == "int8" else None
    try:
        twin = int8_twin(model, trunk_only=trunk_only) if _speedup(width) >= MIN_SPEEDUP else None
        if twin and not int8_error(model, twin, trunk_only) <= MAX_ERROR:
            logger.info("int8 would change this model's scores too much, so it is not used.")
            twin = None
    except (AttributeError, RuntimeError):  # this torch has no int8 products for this processor
        return None
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("int8" if twin else "float")
    return twin


def required_int8_twin(model: PreTrainedModel) -> PreTrainedModel:
    """The twin for a user who asks for it, faster or not."""
    try:
        twin = int8_twin(model)
    except (AttributeError, RuntimeError):
        raise StanceMoEError("This torch cannot multiply in int8 on this processor. Leave out --precision.") from None
    if int8_error(model, twin) > MAX_ERROR:
        raise StanceMoEError("int8 would change this model's scores too much. Leave out --precision.")
    return twin


def weights_digest(parameters: Iterable[Tensor]) -> str:
    """A few values of each tensor tell one model's weights from another's."""
    samples = [parameter.detach().flatten()[:64].float() for parameter in parameters]
    return hashlib.sha256(torch.cat(samples).numpy().tobytes()).hexdigest()


def int8_error(model: PreTrainedModel, twin: PreTrainedModel, trunk_only: bool = False) -> float:
    """The root mean square difference on a few posts, as a share of the outputs' own where that is above 1."""
    training = model.training
    exact, rounded = (_outputs(each.eval(), CHECK_POSTS, trunk_only) for each in (model, twin))
    model.train(training)
    return float((rounded - exact).square().mean().sqrt() / exact.square().mean().sqrt().clamp(min=1))


@torch.no_grad()
def _outputs(model: PreTrainedModel, posts: list[str], trunk_only: bool) -> Tensor:
    target = "the plan" if model.tokenizer.question.needs_target else None
    batch = model.tokenizer(posts, target, padding=True, return_tensors="pt")
    if trunk_only:
        return model.run_trunk(**batch)[:, : int(batch["attention_mask"].sum(1).min()) // 2]  # no padding
    logits = model(**batch).logits
    return logits - logits.mean(1, keepdim=True)


@torch.no_grad()
def _speedup(width: int) -> float:
    """Of one product, over the precision that would run otherwise. Unlike a whole pass, it is quick to repeat."""
    with torch.random.fork_rng([]):
        linear, tokens = nn.Linear(width, 2 * width), torch.randn(CPU_TOKENS // 2, width)
    rounded, rival = Int8Linear(linear, TokenQuantizer(tokens)), copy.deepcopy(linear)
    if packs_bf16(tokens.device):
        round_matrices(rival, packed=True)

    def seconds(layer: nn.Module) -> float:
        return timeit.timeit(partial(layer, tokens.clone()), number=1)

    turns = [(seconds(with_fast_products(rival, tokens[:, 0])), seconds(rounded)) for _ in range(10)]
    slow, fast = map(min, zip(*turns, strict=True))
    return slow / fast


def _verdict_file(model: PreTrainedModel, trunk_only: bool) -> Path:
    features = sorted(name for name, present in CPU.items() if present is True)
    weights = weights_digest(model.trunk_parameters().values() if trunk_only else model.parameters())
    key = repr((platform.machine(), CPU.get("cpu_name"), features, torch.__version__, weights, trunk_only))
    return Path(constants.HF_ASSETS_CACHE, "stancemoe_hf", "int8", hashlib.sha256(key.encode()).hexdigest())
