"""The settings of one StanceMoE model and of a fold ensemble."""

from dataclasses import field
from typing import Any

import transformers  # its names are looked up only once the version has been checked

from .errors import StanceMoEError
from .integrity import FORMAT_VERSION, IN_PACKAGE, check_format

EXPERTS = ("mean", "max", "attention", "cnn", "cue", "contrast")


class StanceMoEConfig(transformers.PreTrainedConfig):
    """One encoder with its experts, gate and classifier. `from_encoder` on the model fills it in."""

    model_type = "stancemoe"
    sub_configs = {"text_config": transformers.AutoConfig}
    keys_to_ignore_at_inference = ["gate_weights", "expert_logits", "fold_logits", "hidden_states"]
    _auto_class = "AutoConfig"

    format_version: int = FORMAT_VERSION
    text_config: Any = None  # the encoder's config; transformers looks for it under this name
    encoder_name: str | None = None  # its Hub id, never a local path
    encoder_revision: str | None = None
    encoder_license: str | None = None
    frozen_layers: int = 0  # the embeddings and this many layers are the trunk, which folds share

    question: dict[str, Any] | None = None  # the fields of a Question; format 1 has them in the tokenizer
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
    tokenizer_id: str | None = None

    is_fold: bool = False  # stored inside an ensemble, whose temperature it takes
    logit_temperature: float | None = 1.0
    training_summary: dict[str, Any] = field(default_factory=dict)  # what the card says of the run; no posts
    checksums: dict[str, str] = field(default_factory=dict)  # by file

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        known = set(self.experts) & set(EXPERTS)
        if len(known) != len(self.experts) or not (known or self.entailment_activation):
            raise StanceMoEError(f"experts must name some of {', '.join(EXPERTS)}, each once; got {self.experts}.")
        if self.question and len(self.question["hypotheses"]) != self.hypothesis_count:
            raise StanceMoEError(f"The question in config.json must keep its {self.hypothesis_count} hypotheses.")
        if isinstance(self.text_config, dict):
            self.text_config = transformers.AutoConfig.for_model(**self.text_config)
        elif self.text_config is not None:
            # Otherwise the parent class resets a live encoder's attention to the slow kind.
            kwargs.setdefault("attn_implementation", {"text_config": self.text_config._attn_implementation})
        super().__post_init__(**kwargs)

    @property
    def labels(self) -> list[str]:
        return [self.id2label[index] for index in range(self.num_labels)]

    @property
    def custom_pipelines(self) -> dict[str, Any]:
        """`pipeline()` reads this. It is never stored, or the package too would need `trust_remote_code`."""
        own = {"impl": "relay.StanceMoEPipeline", "pt": "AutoModelForSequenceClassification"}
        return {} if IN_PACKAGE else {"text-classification": own}

    def of_one_fold(self, **changes: Any) -> "StanceMoEConfig":
        """These settings, without what describes a whole run or its files."""
        whole = ("model_type", "architectures", "auto_map", "fold_weights", "training_summary", "checksums")
        settings = {key: value for key, value in self.to_dict().items() if key not in whole}
        return StanceMoEConfig(**settings | {"format_version": FORMAT_VERSION} | changes)


class StanceMoEEnsembleConfig(StanceMoEConfig):
    """The folds' common settings, with each fold's weight."""

    model_type = "stancemoe_ensemble"

    fold_weights: list[float] = field(default_factory=list)
