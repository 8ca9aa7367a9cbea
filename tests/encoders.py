"""Tiny real encoders with random weights, and tokenizers of the three kinds trained in memory."""

import csv
from collections import Counter
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, TokenizersBackend

ROOT = Path(__file__).parent.parent
with (ROOT / "stancemoe_hf/demo/model_written_posts.csv").open(encoding="utf-8", newline="") as file:
    ROWS = list(csv.DictReader(file))
TEXTS = [row["text"] for row in ROWS]
LABELS = ["Neutral", "Pro-Bridge", "Pro-Ferry"]
SPECIAL = {
    "cls_token": "[CLS]",
    "pad_token": "[PAD]",
    "sep_token": "[SEP]",
    "unk_token": "[UNK]",
    "mask_token": "[MASK]",
}
HINT = 0.04

DEBERTA_V3 = {
    "relative_attention": True,
    "position_buckets": 32,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "type_vocab_size": 0,
}
MODERNBERT = {"cls_token_id": 0, "bos_token_id": 0, "sep_token_id": 2, "eos_token_id": 2, "local_attention": 8}
# Name: the model type, the kind of vocabulary, and settings.
ENCODERS = {
    "bert": ("bert", "wordpiece", {}),
    "roberta": ("roberta", "bpe", {"type_vocab_size": 1}),
    "deberta-v3": ("deberta-v2", "unigram", DEBERTA_V3),
    "modernbert": ("modernbert", "bpe", MODERNBERT),
    "xlm-r": ("xlm-roberta", "unigram", {"type_vocab_size": 1}),
    "minilm": ("bert", "wordpiece", {"num_attention_heads": 4}),
    "albert": ("albert", "unigram", {"embedding_size": 16}),
}


@cache
def tokenizer_of(kind):
    specials = list(SPECIAL.values())
    if kind == "wordpiece":
        # Counted here, because the library's trainer breaks ties at random and these tests must repeat.
        words = Counter(
            word for text in TEXTS for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text.lower())
        )
        letters = [chr(code) for code in range(33, 127) if not chr(code).isupper()]
        pieces = [*specials, *letters, *(f"##{x}" for x in letters), *(word for word, _ in words.most_common(600))]
        backend = Tokenizer(models.WordPiece({x: i for i, x in enumerate(dict.fromkeys(pieces))}, unk_token="[UNK]"))
        backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece()
    elif kind == "bpe":
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=900, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
        )
        backend.train_from_iterator(TEXTS, trainer)
    else:
        backend = Tokenizer(models.Unigram())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        alphabet = [chr(code) for code in range(33, 127)]
        trainer = trainers.UnigramTrainer(
            vocab_size=700, special_tokens=specials, unk_token="[UNK]", initial_alphabet=alphabet, show_progress=False
        )
        backend.train_from_iterator(TEXTS, trainer)
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[("[CLS]", 0), ("[SEP]", 2)]
    )
    names = ["input_ids", *["token_type_ids"] * (kind == "wordpiece"), "attention_mask"]
    return TokenizersBackend(tokenizer_object=backend, model_input_names=names, **SPECIAL)


def save_encoder(name, folder, entailment=False):
    model_type, kind, settings = ENCODERS[name]
    tokenizer = tokenizer_of(kind)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
    config = AutoConfig.for_model(
        model_type, vocab_size=len(tokenizer), max_position_embeddings=258, pad_token_id=1, **sizes | settings
    )
    torch.manual_seed(0)
    if entailment:
        config.id2label = {0: "entailment", 1: "not_entailment"}
        config.label2id = {label: row for row, label in config.id2label.items()}
        config.initializer_range = 0.15  # so that the first token depends on the rest
    encoder = (AutoModelForSequenceClassification if entailment else AutoModel).from_config(config)
    counts, hint = torch.ones(len(tokenizer), 3), HINT * config.initializer_range / 0.02
    # In place of pretraining, three dimensions of each token hint at the labels that it occurs with.
    for row in ROWS:
        for token in set(tokenizer(row["text"], add_special_tokens=False)["input_ids"]):
            counts[token, LABELS.index(row["label"])] += 1
    encoder.get_input_embeddings().weight.data[:, :3] += hint * (counts.log() - counts.log().mean(1, keepdim=True))
    encoder.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
