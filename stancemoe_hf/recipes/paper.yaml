# Table 3 of the paper, exactly. What the table leaves open is as in a stock Trainer.
encoder: google-bert/bert-base-uncased
max_length: 128
batch_size: 16
epochs: 10
learning_rate: 5.0e-5
folds: 10
label_smoothing: 0.25
seed: 42
