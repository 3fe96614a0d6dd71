"""Telephone audio to 16-bit samples. FFmpeg does the work, as it does for a file."""

import av

CODECS = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}
RATE = 8000


def decode(data: bytes, media_type: str) -> bytes:
    codec = av.CodecContext.create(CODECS[media_type], "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout = RATE, av.AudioLayout("mono")
    return b"".join(frame.to_ndarray().tobytes() for frame in codec.decode(av.Packet(data))) if data else b""
