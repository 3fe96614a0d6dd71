"""Make one channel from several. Choices are made for each half second, since a file's channels can change roles."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asr.audio.resampler import SAMPLE_RATE
from asr.audio.voice import VoiceDetector

SPAN_SAMPLES = SAMPLE_RATE // 2
CENTRE = "FC"  # where surround sound has its dialogue
BACKGROUND_GAIN = 0.1
SURE_SPEECH = 0.97  # a probability. Music often passes the usual one
SPEECH_MARGIN_FRAMES = 8  # a quarter of a second on each side, for the faint ends of words
# Ratios of power.
IDLE_CENTRE = 0.01  # the centre to the loudest channel
CANCELLED = 0.25  # the channels' sum, to what it would be if they were unrelated
WEAKEST_MIX = 0.25  # a mix to its loudest channel: what averaging with one silent channel gives
MUCH_WEAKER = 0.16  # 8 dB
NEAR_IDENTICAL = 0.97  # the share of one channel that another explains
ALIKE = 0.5
PAUSE = 0.1  # a span to the average of its block
SILENT_POWER = 1e-9  # about one step of 16-bit audio


def mix_down(block: np.ndarray, layout: Sequence[str] = (), *, follows_speech: bool = False) -> np.ndarray:
    """Return one channel from [channels, samples]. `layout` has FFmpeg's name for each channel, where it is known.

    With `follows_speech`, which needs seconds of audio at 16 kHz, surround sound is taken from wherever the speech is.
    """
    if len(block) == 1:
        return block[0]
    if CENTRE not in layout:
        return _average(block)
    is_full_range = np.array([not name.startswith("LFE") for name in layout])
    is_other = is_full_range & [name != CENTRE for name in layout]
    centre = block[layout.index(CENTRE)]
    others = _average(block[is_other]) if is_other.any() else np.zeros_like(centre)

    # A recorder's separate microphones may be labelled as surround sound. Then the centre is often idle.
    powers = block.var(axis=1)
    powers[~is_full_range] = np.diff(block[~is_full_range]).var(axis=1)  # a voice counts there, and no rumble
    is_idle = centre.var() <= IDLE_CENTRE * powers.max()
    if not follows_speech:
        return _average(block) if is_idle else centre + BACKGROUND_GAIN * others

    in_centre, in_others = _where_speech(centre), _where_speech(others)
    if is_idle and (in_others.any() or not in_centre.any()):
        return _average(block)
    only_in_others = in_others * (1 - in_centre)
    background = BACKGROUND_GAIN * (in_others if in_centre.any() else 1)
    return (1 - only_in_others) * (centre + background * others) + only_in_others * (others + BACKGROUND_GAIN * centre)


def _where_speech(samples: np.ndarray) -> np.ndarray:
    """Return 1 for each sample in or near speech and 0 for the rest, with ramps between them that do not click."""
    frame_samples = VoiceDetector.FRAME_SAMPLES
    probabilities = VoiceDetector().probabilities(np.pad(samples, (0, -len(samples) % frame_samples)))
    is_speech = np.pad(probabilities >= SURE_SPEECH, SPEECH_MARGIN_FRAMES)
    is_near = sliding_window_view(is_speech, 2 * SPEECH_MARGIN_FRAMES + 1).any(axis=1)
    middles = (np.arange(len(probabilities)) + 0.5) * frame_samples
    return np.interp(np.arange(len(samples)), middles, is_near).astype(np.float32)


def _average(block: np.ndarray) -> np.ndarray:
    """Average the channels, without letting them cancel or many silent ones dilute the rest."""
    spans = _spans(block)
    products = _products(spans)
    powers = np.einsum("scc->sc", products)

    # Where the sum cancels, turn over the channels that oppose the loudest, keeping the first one upright.
    opposed = products[np.arange(len(products)), powers.argmax(axis=1)] < 0
    cancels = products.sum(axis=(1, 2)) < CANCELLED * powers.sum(axis=1)
    weights = np.where(cancels[:, None] & (opposed != opposed[:, :1]), -1.0, 1.0) / len(block)

    mix_power = np.einsum("sc,scd,sd->s", weights, products, weights)
    shortfall = WEAKEST_MIX * powers.max(axis=1) / np.maximum(mix_power, SILENT_POWER)
    weights *= np.sqrt(shortfall.clip(1, len(block) ** 2))[:, None]
    return np.einsum("sc,csn->sn", weights.astype(np.float32), spans).reshape(-1)[: block.shape[1]]


def isolate(block: np.ndarray, channel: int) -> tuple[np.ndarray, bool]:
    """Return one channel, silent wherever another carries the same audio; and whether that happened anywhere."""
    if channel >= len(block):  # this part of the file has fewer channels
        return np.zeros(block.shape[1], np.float32), False
    if len(block) == 1:
        return block[0], False
    spans = _spans(block)
    products = _products(spans)
    powers = np.einsum("scc->sc", products)
    own_power = powers[:, channel]

    likeness = _likeness(products, channel)
    is_copy = likeness >= NEAR_IDENTICAL
    # In the pauses of a copy, each channel's own noise hides how alike they are.
    is_pause = own_power < PAUSE * own_power.mean()
    is_copy |= (_likeness(products.sum(axis=0), channel) >= NEAR_IDENTICAL) & is_pause[:, None] & (likeness >= ALIKE)
    is_copy[:, channel] = True

    loudest = (powers * is_copy).max(axis=1, keepdims=True)
    carrier = (is_copy & (powers >= MUCH_WEAKER * loudest)).argmax(axis=1)
    is_muted = carrier != channel
    samples = np.where(is_muted[:, None], np.float32(0), spans[channel]).reshape(-1)[: block.shape[1]]
    return samples, bool((own_power[is_muted] > SILENT_POWER).any())


def _spans(block: np.ndarray) -> np.ndarray:
    """[channels, spans, samples], the last span padded."""
    if padding := -block.shape[1] % SPAN_SAMPLES:
        block = np.pad(block, ((0, 0), (0, padding)))
    return block.reshape(len(block), -1, SPAN_SAMPLES)


def _products(spans: np.ndarray) -> np.ndarray:
    """Covariances, [spans, channels, channels]. Unlike a matrix product, einsum starts no BLAS threads."""
    centred = spans - spans.mean(axis=2, keepdims=True)
    return np.einsum("csn,dsn->scd", centred, centred).astype(np.float64) / SPAN_SAMPLES


def _likeness(products: np.ndarray, channel: int) -> np.ndarray:
    """Return the squared correlation of `channel` with each channel, which ignores level and sign."""
    powers = np.einsum("...cc->...c", products)
    return products[..., channel, :] ** 2 / np.maximum(powers * powers[..., channel, None], 1e-30)
