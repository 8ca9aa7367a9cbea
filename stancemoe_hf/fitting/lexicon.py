from ..model.lexicon import CONTRAST_WORDS, CUE_WORDS  # noqa: F401
