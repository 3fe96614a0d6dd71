"""Speak the sample clips and write their manifest. See README.md for how to run it."""

import io
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

FOLDER = Path(__file__).parent
SAMPLE_RATE = 16_000
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
ESPEAK_VOICES = {"es": "es+f3", "zh": "cmn-latn-pinyin+f3"}
PEAK = 0.7
MARGIN_SECONDS = 0.15  # of silence before, between and after sentences


@dataclass(frozen=True)
class Clip:
    name: str
    text: str
    language: str = "en"


CLIPS = [
    Clip(
        "hello",
        "Hello, and welcome. This short recording was turned into text on your own computer, one word at a time.",
    ),
    Clip(
        "garden",
        "Every morning my neighbor waters the roses in her garden. "
        "Then she sits under the apple tree and reads the newspaper until noon.",
    ),
    Clip(
        "train",
        "The last train left the station just before midnight, "
        "so we walked home along the river and talked about our plans for the summer.",
    ),
    Clip(
        "kitchen",
        "Put the bread in the oven while the soup is still warm. "
        "When the bell rings, call the children and ask them to wash their hands.",
    ),
    Clip(
        "science",
        "The stars are so far away that their light takes many years to reach us. "
        "When we look at the night sky, we are really looking into the past.",
    ),
    Clip("numbers", "My father bought this bicycle in 1987, and he paid only $45 for it."),
    Clip("phrase", "Please close the window before you leave."),
    Clip("word", "Yes."),
    Clip(
        "spanish-school",
        "Por la mañana los niños están en la escuela. "
        "Por la tarde escuchamos música, y por la noche comemos con nuestros amigos.",
        "es",
    ),
    Clip(
        "spanish-family",
        "Mi familia tiene una casa en el campo. "
        "Todos los años pasamos allí una semana, y siempre estamos muy contentos.",
        "es",
    ),
    Clip("mandarin", "你好，今天天气很好，我们一起去北京看朋友。谢谢你。", "zh"),
]
SPOKEN_AS = {"1987": "nineteen eighty-seven", "$45": "forty-five dollars"}


def load_voice() -> PiperVoice:
    config = hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICE}.json")
    return PiperVoice.load(hf_hub_download("rhasspy/piper-voices", PIPER_VOICE), config)


def speak_english(voice: PiperVoice, text: str) -> np.ndarray:
    for written, spoken in SPOKEN_AS.items():
        text = text.replace(written, spoken)
    # Without the model's random noise, the same text always gives the same audio.
    settings = SynthesisConfig(length_scale=1.1, noise_scale=0.0, noise_w_scale=0.0)
    margin = np.zeros(round(MARGIN_SECONDS * SAMPLE_RATE), np.float32)
    parts = [margin]
    for sentence in voice.synthesize(text, settings):
        parts += [soxr.resample(sentence.audio_float_array, sentence.sample_rate, SAMPLE_RATE), margin]
    return np.concatenate(parts)


def speak_other(text: str, language: str) -> np.ndarray:
    command = ["espeak-ng", "-v", ESPEAK_VOICES[language], "-s", "140", "--stdout", text]
    samples, rate = soundfile.read(io.BytesIO(subprocess.check_output(command)), dtype="float32")
    return soxr.resample(samples, rate, SAMPLE_RATE)


def main() -> None:
    voice = load_voice()
    with (FOLDER / "manifest.jsonl").open("w", encoding="utf-8") as manifest:
        for clip in CLIPS:
            samples = (
                speak_english(voice, clip.text) if clip.language == "en" else speak_other(clip.text, clip.language)
            )
            samples *= PEAK / np.abs(samples).max()
            audio = f"{clip.name}.flac"
            soundfile.write(FOLDER / audio, samples, SAMPLE_RATE, subtype="PCM_16", compression_level=1.0)
            duration = round(len(samples) / SAMPLE_RATE, 3)
            row = {"audio": audio, "text": clip.text, "language": clip.language, "duration": duration}
            print(json.dumps(row, ensure_ascii=False), file=manifest)


if __name__ == "__main__":
    main()
