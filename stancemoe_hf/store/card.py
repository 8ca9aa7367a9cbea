from ..model.card import escape, model_card  # noqa: F401
