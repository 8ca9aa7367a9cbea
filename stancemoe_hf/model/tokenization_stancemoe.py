"""The encoder's tokenizer, made to cut long posts and add the target by itself, as the stock pipeline does neither."""

import threading
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding
from transformers import BatchEncoding, TokenizersBackend

from .errors import StanceMoEError
from .integrity import Folder
from .question import Question

CHARACTERS_PER_TOKEN = 32  # far above any real text; what lies beyond it is never tokenised
MIN_POST_TOKENS = 4

# The backend keeps its truncation and padding as state, which one thread would change under another.
_LOCK = threading.RLock()


class StanceMoETokenizer(TokenizersBackend):
    """Its settings live in `init_kwargs`: a class with its own `__init__` is not loaded from tokenizer.json whole."""

    _auto_class = "AutoTokenizer"

    @classmethod
    def wrap(cls, tokenizer: TokenizersBackend, max_length: int, **settings: Any) -> "StanceMoETokenizer":
        """Build on an encoder's tokenizer. This needs the package, whose `wrap_tokenizer` lists the settings."""
        return import_module("stancemoe_hf.fitting.new_model").wrap_tokenizer(tokenizer, max_length, **settings)

    @classmethod
    def from_pretrained(cls, name: str | Path, *args: Any, **kwargs: Any) -> "StanceMoETokenizer":
        """The tokenizer of a model, or of the ensemble around a fold. It asks the question in that model's config."""
        folder = Folder(name, **kwargs)
        for file in ("tokenizer.json", "tokenizer_config.json"):
            folder.path(file)
        stored = folder.read("tokenizer_config.json")
        if folder.config.get("tokenizer_id") not in (None, stored.get("tokenizer_id")):
            raise folder.damaged("tokenizer_config.json")
        if asked := folder.config.get("question"):
            stored_as = {"target_template": "hypotheses", "fixed_target": "target", "needs_target": "needs_target"}
            kwargs = {key: asked[field] for key, field in stored_as.items()} | kwargs
        if not (expected := stored.get("checksum")):  # format 1 has none, so a cut file is all that can be named
            folder.read("tokenizer.json")
        with folder.verifying({"tokenizer.json": expected} if expected else {}):
            return super().from_pretrained(folder.name, *args, **kwargs | folder.options)

    def save_pretrained(self, *args: Any, **kwargs: Any) -> tuple[str, ...]:
        """It vouches for its own file, since Trainer and pipelines save it again after the model."""
        with _LOCK:
            self._encode_whole([])  # which clears the last call's truncation and padding
            self.init_kwargs["checksum"] = f"{zlib.crc32(self.backend_tokenizer.to_str(pretty=True).encode()):08x}"
            return super().save_pretrained(*args, **kwargs)

    def __call__(self, text: Any = None, text_pair: Any = None, *, target: Any = None, **kwargs: Any) -> BatchEncoding:
        """Tokenise a post or a list of posts. `text_pair` (or `target`) is one target, or one for each post."""
        single = isinstance(text, str)
        posts = [text] if single else text
        if not isinstance(posts, list) and kwargs.get("return_tensors"):  # the pipeline takes it for one post
            raise StanceMoEError(f"Pass a string or a list, such as list(posts), and not a {type(text).__name__}.")
        if posts is None or not all(isinstance(post, str) for post in posts):
            raise StanceMoEError("Each post must be a string. Replace missing values with an empty string.")
        targets = target if text_pair is None else text_pair
        if isinstance(targets, str) or not hasattr(targets, "__iter__"):
            targets = [targets] * len(posts)
        asked = [self.question.sentences(target) for target in targets]
        prompts = [_encodable(" ".join(sentences)) or None for sentences in asked]
        if len(prompts) != len(posts) or 0 < prompts.count(None) < len(prompts):
            raise StanceMoEError("Give one target for each post.")
        with _LOCK:
            if kwargs.get("truncation") is not False:
                length = min(kwargs.get("max_length") or self.model_max_length, self.model_max_length)
                rooms = {prompt: self.room(prompt, length) for prompt in set(prompts)}
                posts = self.shorten(posts, [rooms[prompt] for prompt in prompts])
                kwargs |= {"truncation": "only_first", "max_length": length}
            if single:
                encoded = super().__call__(posts[0], prompts[0], **kwargs)
            else:
                encoded = super().__call__(list(posts), None if None in prompts else prompts, **kwargs)
        if len(self.question.hypotheses) > 1:
            segments = list(map(_segments, encoded.encodings, asked))
            kind = kwargs.get("return_tensors")
            encoded.update(
                BatchEncoding({"token_type_ids": segments[0] if single and not kind else segments}, None, kind)
            )
        return encoded

    @property
    def question(self) -> Question:
        settings = self.init_kwargs
        hypotheses = [template] if isinstance(template := settings["target_template"], str) else template
        return Question(tuple(hypotheses), settings.get("fixed_target"), settings.get("needs_target"))

    def prompt(self, target: str | None) -> str | None:
        """What follows a post with that target: its hypotheses, one after the other."""
        return _encodable(" ".join(self.question.sentences(target))) or None

    def room(self, prompt: str | None, length: int) -> int:
        """How many tokens of a post fit beside a second segment."""
        taken = self.count_tokens([prompt])[0] if prompt else 0
        room = length - taken - self.num_special_tokens_to_add(pair=bool(prompt))
        if room < MIN_POST_TOKENS:
            raise StanceMoEError(
                f"A length of {length} tokens leaves no room for a post beside a target of {taken}. "
                "Shorten the target, or train with a larger --max-length."
            )
        return room

    def count_tokens(self, texts: list[str]) -> list[int]:
        return [len(encoding) for encoding in self._encode_whole([self._clip(text) for text in texts])]

    def shorten(self, posts: Any, rooms: list[int]) -> list[str]:
        """Take the middle out of posts that do not fit. With nothing to keep of the end, truncation is enough."""
        posts = [self._clip(post) for post in posts]
        if not (share := self.init_kwargs.get("keep_end")):
            return posts
        long = [row for row, post in enumerate(posts) if len(post.encode()) >= rooms[row]]
        for row, encoding in zip(long, self._encode_whole([posts[row] for row in long]), strict=True):
            if len(encoding) > rooms[row]:
                offsets, tail = encoding.offsets, max(1, int(rooms[row] * share))
                # Two tokens are spared, since a word that is cut may split into more pieces.
                head = max(0, rooms[row] - tail - 2)
                posts[row] = f"{posts[row][: offsets[head][0]].rstrip()} {posts[row][offsets[-tail][0] :].lstrip()}"
        return posts

    def _clip(self, text: str) -> str:
        limit = self.model_max_length * CHARACTERS_PER_TOKEN
        if len(text) > 2 * limit:
            text = text.strip()
            text = f"{text[:limit]} {text[max(limit, len(text) - limit) :]}"
        return _encodable(text)

    def _encode_whole(self, texts: list[str]) -> list[Encoding]:
        with _LOCK:
            self.backend_tokenizer.no_truncation()
            self.backend_tokenizer.no_padding()
            return self.backend_tokenizer.encode_batch(texts, add_special_tokens=False)


def _segments(encoding: Encoding, sentences: list[str]) -> list[int]:
    """For each token, the number of its hypothesis from 1, or 0 if all of them share it."""
    starts = np.cumsum([0, *(len(sentence) + 1 for sentence in sentences[:-1])])
    numbers = np.searchsorted(starts, [end for _, end in encoding.offsets], "right").tolist()
    return [number if part == 1 else 0 for number, part in zip(numbers, encoding.sequence_ids, strict=True)]


def _encodable(text: str) -> str:
    """Half an emoji, as a cut tweet leaves it, is a lone surrogate that the backend refuses."""
    return text.encode(errors="replace").decode()
