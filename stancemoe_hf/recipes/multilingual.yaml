# The default with an entailment encoder for about a hundred languages.
base: default
encoder: MoritzLaurer/mDeBERTa-v3-base-mnli-xnli
student_encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
epochs: 4 # this encoder learns more slowly than the English ones, and a rare class last
min_steps: 120
fine_tune_from: 300
learning_rate: 1.0e-4
class_balance: 1.0
neutral_threshold: -1
cue_words: english+arabic
contrast_words: english+arabic
