"""CLIP's tokens, and whether the text encoder reads a sentence to its end."""

import gzip
import html
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mgca.errors import InputError
from mgca.features.encoders.hub import cached_first

PLAIN_VIT = re.compile(r"ViT-B[-/](32|16)(-quickgelu)?")  # among the models that have CLIP's own tokenizer
_ROOM, _START, _END = 77, 49406, 49407
_WORD = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
_SHORT = 60  # ASCII characters, which always fit in CLIP's 77 tokens
_HOPELESS = 5000  # characters; tokenizing more would only take long
_SHOWN = 100


def _refuse(texts: Iterable[str], room: int) -> None:
    for text in texts:
        raise InputError(
            f"{text[:_SHOWN] + '…' * (len(text) > _SHOWN)!r} is too long for the text encoder, which reads "
            f"{room} tokens. Shorten the class's name or description."
        )


@cache
def _tokenizer() -> Any:
    """From the list of merges that open_clip installs, whose own tokenizer would load torch."""
    from tokenizers import Regex, Tokenizer, models
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

    listed = Path(str(getattr(find_spec("open_clip"), "origin", ""))).with_name(
        "bpe_simple_vocab_16e6.txt.gz"
    )
    letters = sorted(ByteLevel.alphabet())
    lines = (
        gzip.decompress(listed.read_bytes()).decode().split("\n", _START)[1 : 1 + _START - 2 * len(letters)]
    )
    merges = [line.partition(" ")[::2] for line in lines]
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    numbers = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(numbers, merges, end_of_word_suffix="</w>"))
    words = Split(Regex(_WORD), "removed", invert=True)
    tokenizer.pre_tokenizer = Sequence([words, ByteLevel(add_prefix_space=False, use_regex=False)])
    return tokenizer


def clip_tokens(texts: Sequence[str]) -> list[list[int]]:
    """With the marks at both ends, and no padding."""
    from ftfy import fix_text

    cleaned = (html.unescape(html.unescape(fix_text(text[:_HOPELESS]))).lower() for text in texts)
    tokens = [[_START, *_tokenizer().encode(" ".join(text.split())).ids, _END] for text in cleaned]
    _refuse((text for text, own in zip(texts, tokens, strict=True) if len(own) > _ROOM), _ROOM)
    return tokens


def require_fit(tokenize: Callable[..., Any], texts: Sequence[str]) -> None:
    """For any tokenizer of open_clip's, all of which cut a text short in silence."""
    starts, room = [text[:_HOPELESS] for text in texts], tokenize([""]).shape[1]
    # A text that fills one place more than there is does not change when a word is added.
    full = (tokenize(starts, room + 1) == tokenize([f"{text} x" for text in starts], room + 1)).all(dim=1)
    _refuse((text for text, is_full in zip(texts, full, strict=True) if is_full), room)


def require_fit_in(model: str, texts: Sequence[str], source: str) -> None:
    """The same without loading the encoder, for texts from the files `source`."""
    doubtful = [text for text in texts if len(text) > _SHORT or not text.isascii()]
    try:
        if PLAIN_VIT.fullmatch(model):
            clip_tokens(doubtful)
        elif doubtful:
            import open_clip  # takes seconds, which short names are spared

            require_fit(cached_first(lambda: open_clip.get_tokenizer(model)), doubtful)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (RuntimeError, OSError, ValueError, ImportError) as error:
        raise InputError(f"{model} cannot be loaded ({error}). Check `features.clip`.") from None
