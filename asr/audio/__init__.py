"""Any recording as a stream of 16 kHz mono samples on the file's own clock, and where in it people speak."""

from asr.audio.arrays import Samples, as_samples
from asr.audio.recording import Recording
from asr.audio.resampler import SAMPLE_RATE
from asr.audio.voice import VoiceDetector

__all__ = ["SAMPLE_RATE", "Recording", "Samples", "VoiceDetector", "as_samples"]
