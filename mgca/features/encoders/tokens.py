"""CLIP's tokenizer, rebuilt from the list of merges that open_clip installs, so that it needs no torch."""

import gzip
import html
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mgca.errors import InputError

MAX_CHARACTERS = 5000  # A longer text never fits, so the rest of it need not be tokenized.
_CONTEXT_LENGTH, _START_TOKEN, _END_TOKEN = 77, 49406, 49407
_WORD = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def text_too_long(text: str, context_length: int) -> InputError:
    excerpt = text if len(text) <= 100 else f"{text[:100]}…"
    return InputError(
        f"{excerpt!r} is too long for the text encoder, which reads {context_length} tokens. "
        "Shorten the class's name or description."
    )


@cache
def _tokenizer() -> Any:
    from tokenizers import Regex, Tokenizer, models
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

    package = Path(str(getattr(find_spec("open_clip"), "origin", ""))).parent
    listing = gzip.decompress((package / "bpe_simple_vocab_16e6.txt.gz").read_bytes()).decode()
    letters = sorted(ByteLevel.alphabet())
    merge_count = _START_TOKEN - 2 * len(letters)
    merges = [line.partition(" ")[::2] for line in listing.split("\n", _START_TOKEN)[1 : 1 + merge_count]]
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, end_of_word_suffix="</w>"))
    words = Split(Regex(_WORD), "removed", invert=True)
    tokenizer.pre_tokenizer = Sequence([words, ByteLevel(add_prefix_space=False, use_regex=False)])
    return tokenizer


def clip_tokens(texts: Sequence[str]) -> list[list[int]]:
    """Return each text's tokens, with the start and end tokens and without padding."""
    from ftfy import fix_text

    sequences = []
    for text in texts:
        cleaned = html.unescape(html.unescape(fix_text(text[:MAX_CHARACTERS]))).lower()
        tokens = [_START_TOKEN, *_tokenizer().encode(" ".join(cleaned.split())).ids, _END_TOKEN]
        if len(tokens) > _CONTEXT_LENGTH:
            raise text_too_long(text, _CONTEXT_LENGTH)
        sequences.append(tokens)
    return sequences
