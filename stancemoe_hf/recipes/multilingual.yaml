# The default with an entailment encoder for about a hundred languages.
base: default
encoder: MoritzLaurer/mDeBERTa-v3-base-mnli-xnli
student_encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
learning_rate: 1.0e-4
guess_target: false # the guess knows only English filler words
cue_words: english+arabic
contrast_words: english+arabic
