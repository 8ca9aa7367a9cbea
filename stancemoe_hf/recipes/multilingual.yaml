base: default
encoder: MoritzLaurer/mDeBERTa-v3-base-mnli-xnli
cue_words: english+arabic
contrast_words: english+arabic
