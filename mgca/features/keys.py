"""What stored features are keyed by. Their code is named by its path, since importing it may load torch."""

from mgca.config.sources import ClipEncoder, Encoder, TextEncoder
from mgca.run.meaning import code_digest

_ENCODING = ("encoding.load_encoder", "encoding.encode_videos", "encoding.store_encoded")


def video_inputs(digest: str | None, duration: float, encoder: Encoder) -> object:
    return digest, duration, encoder, [code_digest(f"mgca.features.{name}") for name in _ENCODING]


def text_inputs(encoder: TextEncoder) -> object:
    code = "mgca.features.encoders.clip.clip_texts" if isinstance(encoder, ClipEncoder) else encoder.use
    return encoder.signature.encoder, code_digest(code)
