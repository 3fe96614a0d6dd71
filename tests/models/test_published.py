"""The real checkpoints, which are large, and of which some are gated: `pytest -m published`."""

import jiwer
import pytest

from asr import Transcriber
from asr.loading.registry import FAMILIES
from tests.oracles import SAMPLES, SENTENCES

pytestmark = pytest.mark.published

MOST_ERRORS = 0.15  # of a sample's characters: enough for a small model's slips, not for a fault in the wiring
LANGUAGES = {"garden": "en", "spanish-family": "es", "mandarin": "zh"}


def letters(text):
    return "".join(filter(str.isalnum, text.lower()))


@pytest.mark.parametrize(("family", "name"), [(family, name) for family in FAMILIES for name in family.short_names])
def test_it_hears_the_samples(family, name):
    can = family.published_capabilities(name)
    with Transcriber(name) if can.transcribes else Transcriber("base", detector=name) as transcriber:
        for sample, language in LANGUAGES.items():
            if can.transcribes and language not in can.languages:
                continue
            # Whisper may write either script, so Chinese is asked for in the sample's.
            given = "zh-Hans" if language == "zh" and can.transcribes else None
            transcript = transcriber.transcribe(SAMPLES / f"{sample}.flac", language=given)
            assert transcript.language in (language, None)
            if can.transcribes:
                assert jiwer.cer(letters(SENTENCES[sample]), letters(transcript.text)) <= MOST_ERRORS
