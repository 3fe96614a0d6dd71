"""The figures by which a family's text is judged against its audio. Users' own thresholds are in `Options`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The defaults are set on Whisper. Seconds are of speech, as voice activity measures it."""

    gap_seconds: float = 0.9  # this much between phrases means that words are missing
    announced_gap_seconds: float = 0.35  # less will do when the model itself says that more follows
    english_token_share: float = 1.0  # how much of one of Whisper's tokens, in which paces are counted, one spells
    usual_tokens_per_second: float = 2.4  # a phrase with fewer is looked into, though a slow speaker is no fault
    slowest_tokens_per_second: float = 1.6
    brisk_tokens_per_second: float = 4.0  # a phrase that leaves a gap at this pace is aligned, to look for the gap
    longest_word_seconds: float = 1.3  # a word that is aligned with more has skipped speech in it
    unexplained_seconds: float = 1.5  # this much more than a phrase can fill at the slowest pace means missing words
    found_tokens: int = 4  # an attempt with this many more than another has found speech that the other skipped
    logprob_scale: float = 1.0  # brings the model's log-probabilities to Whisper's, for `logprob_threshold`
    doubtful_share: float = 0.5  # of `logprob_threshold`. Text with a lower mean is worth a wider search
    unsure_probability: float = 0.6  # a word with a less likely token is marked, as under a tenth of all are
    fragment_seconds: float = 1.2  # a window with less gives the model little to go on
    window_seconds: float = math.inf  # the longest window, if the model takes longer ones than it does well on
    lead_in_seconds: float = 1.5  # of the window before, which a window hears again if the cut came within speech
    hotword_nats: float = 7.0  # how much less likely than the model's own text a hotword may be, and still be written
