"""Sharing a model folder on the Hugging Face Hub."""

import logging
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HFValidationError

from ..model.checkpoint import upload
from ..model.configuration_stancemoe import StanceMoEEnsembleConfig
from ..model.ensemble import verify
from ..model.errors import StanceMoEError
from .locating import read_config

logger = logging.getLogger(__name__)


def push(model: str | Path, repo: str, *, public: bool = False, token: str | None = None) -> str:
    """Upload a model folder without its run record, and return the commit's address."""
    if not (model := Path(model).expanduser()).is_dir():
        raise StanceMoEError(f"There is no folder {model}. Name the folder that training wrote.")
    if read_config(str(model))["model_type"] == StanceMoEEnsembleConfig.model_type:
        verify(model, StanceMoEEnsembleConfig.from_pretrained(model))
    if not (token or get_token()):
        raise StanceMoEError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    try:
        commit = upload(model, repo, private=not public, token=token)
    except HFValidationError:
        raise StanceMoEError(f"{repo!r} is not a repo name. Give one such as your-name/my-model.") from None
    if public and HfApi(token=token).model_info(commit.repo_url.repo_id).private:
        logger.warning("%s was private already, and stays so. Change that in its settings on the Hub.", repo)
    return str(commit)
