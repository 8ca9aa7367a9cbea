"""Importing this lets the Auto classes load our models without `trust_remote_code`."""

from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from ..model.ensemble import StanceMoEEnsemble
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer

for _model in (StanceMoEForSequenceClassification, StanceMoEEnsemble):
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    AutoModelForSequenceClassification.register(_model.config_class, _model, exist_ok=True)
    AutoTokenizer.register(_model.config_class, StanceMoETokenizer, exist_ok=True)
