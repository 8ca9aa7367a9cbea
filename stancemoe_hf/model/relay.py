"""Classes that only hand a call on. This is all the code in a fold's folder: the ensemble's is one folder up."""

from pathlib import Path
from typing import Any

from transformers import TextClassificationPipeline
from transformers.dynamic_module_utils import get_class_from_dynamic_module


class StanceMoEPipeline(TextClassificationPipeline):
    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        """The stock method would make a public repo."""
        return self.model.push_to_hub(*args, **kwargs)


class Relay:
    """Each subclass stands for the class of the same name in `module`."""

    module: str

    @classmethod
    def register_for_auto_class(cls, auto_class: type | None = None) -> None:
        """transformers calls this on every class that it takes from a folder."""

    @classmethod
    def from_pretrained(cls, name: str | Path, *args: Any, **kwargs: Any) -> Any:
        in_fold = Path(name).is_dir() and not Path(name, "modeling_stancemoe.py").exists()
        root = Path(name).resolve().parent if in_fold else name
        real = get_class_from_dynamic_module(f"{cls.module}.{cls.__name__}", root, **kwargs)
        return real.from_pretrained(name, *args, **kwargs)


class StanceMoEConfig(Relay):
    module = "configuration_stancemoe"


class StanceMoEForSequenceClassification(Relay):
    module = "modeling_stancemoe"


class StanceMoETokenizer(Relay):
    module = "tokenization_stancemoe"
