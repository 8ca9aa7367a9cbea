"""The settings of one StanceMoE model and of a fold ensemble."""

from dataclasses import field
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .errors import StanceMoEError
from .integrity import FORMAT_VERSION, check_format

EXPERTS = ("mean", "max", "attention", "cnn", "cue", "contrast")


class StanceMoEConfig(PreTrainedConfig):
    """One encoder with its experts, gate and classifier. `from_encoder` on the model fills it in."""

    model_type = "stancemoe"
    sub_configs = {"text_config": AutoConfig}
    keys_to_ignore_at_inference = ["gate_weights", "expert_logits", "fold_logits"]
    _auto_class = "AutoConfig"

    format_version: int = FORMAT_VERSION
    text_config: Any = None  # the encoder's config; transformers looks for it under this name
    encoder_name: str | None = None  # its Hub id, never a local path
    frozen_layers: int = 0  # the embeddings and this many layers are the trunk, which folds share

    hypothesis_count: int = 1  # the encoder reads each post this many times
    entailment_activation: str | None = None  # of the encoder's own entailment head, if the model keeps it

    experts: list[str] = field(default_factory=lambda: list(EXPERTS))
    cnn_widths: list[int] = field(default_factory=lambda: [2, 3, 4, 5])
    cnn_filters: int = 128
    contrast_as_printed: bool = False  # eq. 8 over |D| + ε, in place of the sum of the weights

    cue_words: list[str] = field(default_factory=list)
    contrast_words: list[str] = field(default_factory=list)
    cue_ids: list[list[int]] = field(default_factory=list)  # every way the tokenizer spells those words
    contrast_ids: list[list[int]] = field(default_factory=list)
    separator_id: int = -1  # ends the post; what follows is the target
    tokenizer_size: int = 0

    logit_temperature: float = 1.0
    training_summary: dict[str, Any] = field(default_factory=dict)  # what the card says of the run; no posts

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        if not (self.experts or self.entailment_activation) or len(set(self.experts) & set(EXPERTS)) != len(
            self.experts
        ):
            raise StanceMoEError(f"experts must name some of {', '.join(EXPERTS)}, each once; got {self.experts}.")
        if isinstance(self.text_config, dict):
            self.text_config = AutoConfig.for_model(**self.text_config)
        elif self.text_config is not None:
            # Otherwise the parent class resets a live encoder's attention to the slow kind.
            kwargs.setdefault("attn_implementation", {"text_config": self.text_config._attn_implementation})
        super().__post_init__(**kwargs)

    @property
    def labels(self) -> list[str]:
        return [self.id2label[index] for index in range(self.num_labels)]


class StanceMoEEnsembleConfig(StanceMoEConfig):
    """The folds' common settings, with each fold's weight and the checksums of its files."""

    model_type = "stancemoe_ensemble"

    fold_weights: list[float] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
