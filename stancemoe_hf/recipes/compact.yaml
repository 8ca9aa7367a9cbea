# The student of `stancemoe compact`. Its encoder, length, word lists and targets come from its teacher.
base: paper
encoder: sentence-transformers/all-MiniLM-L6-v2
epochs: 4
batch_size: 32
learning_rate: 1.5e-4
warmup: 0.1
label_smoothing: 0.0
