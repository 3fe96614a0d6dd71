"""What `--redact names,numbers` removes and loses on synthesised speech, and what the silenced audio gives back.

    python -m benchmarks.redaction speak /tmp/said              # needs piper-tts, which is not a dependency
    python -m benchmarks.redaction score /tmp/said --model auto

The labels come from the script. A name or number counts as removed only if every word that the model wrote for it is
gone, however it was spelled.
"""

import json
import random
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import cycle, islice
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile

import asr
from asr.text.words import letters_of
from asr.utils import REDACTION_MARK
from benchmarks.harness import print_figures, run

SCRIPT = Path(__file__).with_name("redaction_sentences.toml")
VOICES = ("en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", "en/en_US/john/medium/en_US-john-medium.onnx")
SENTENCES_A_RECORDING = 10
SLOWNESS = 1.2  # without its random noise, Piper hurries and slurs
PAUSE_SECONDS = 0.4
NEAR_SECONDS = 1.0
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
GROUPS = {"phone": (3, 3, 4), "card": (4, 4, 4, 4), "account": (4, 4), "four": (4,)}
DOMAINS = ("example dot com", "example dot org", "example dot net")

Part = tuple[str, str | None]  # a name or number with its kind, or one other word


def speak(folder: Path, part: Literal["reported", "tuning"] = "reported") -> None:
    """Write the recordings, each with its script."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    script, draw = tomllib.loads(SCRIPT.read_text(encoding="utf-8"))[part], random.Random(part)
    files = [[hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")] for name in VOICES]
    voices = [PiperVoice.load(*each) for each in files]
    templates = list(islice(cycle(script["sentences"]), script["count"]))
    draw.shuffle(templates)
    folder.mkdir(parents=True, exist_ok=True)
    for number, first in enumerate(range(0, len(templates), SENTENCES_A_RECORDING)):
        # No name comes twice in a recording, so each must be found by itself.
        names = {key: iter(draw.sample(script[key].split(), len(script[key].split()))) for key in ("first", "last")}
        parts, sounds, voice = [], [], voices[number % len(voices)]
        for template in templates[first : first + SENTENCES_A_RECORDING]:
            pieces = re.split(r"\{(\w+)\}", template)
            filled = [_filled(piece, names, draw) if index % 2 else (piece, None) for index, piece in enumerate(pieces)]
            parts += [(each, kind) for text, kind in filled for each in ([text] if kind else text.split())]
            steady = SynthesisConfig(
                length_scale=SLOWNESS, noise_scale=0.0, noise_w_scale=0.0
            )  # so that it is the same each time
            sounds += [each.audio_float_array for each in voice.synthesize("".join(text for text, _ in filled), steady)]
            sounds.append(np.zeros(round(PAUSE_SECONDS * voice.config.sample_rate), np.float32))
        soundfile.write(folder / f"{number}.flac", np.concatenate(sounds), voice.config.sample_rate)
        (folder / f"{number}.json").write_text(json.dumps([each for each in parts if letters_of(each[0])]))


def _filled(slot: str, names: dict[str, Iterator[str]], draw: random.Random) -> Part:
    if slot in GROUPS:
        return ", ".join(_said(count, draw) for count in GROUPS[slot]), "number"
    if slot == "email":
        local = draw.choice([" dot ", " underscore ", " "]).join([next(names["first"]), next(names["last"])])
        return f"{local} at {draw.choice(DOMAINS)}", "email"
    return " ".join(next(names[key]) for key in ("first", "last") if slot in (key, "full")), "name"


def _said(count: int, draw: random.Random) -> str:
    """Return a group of digits as people read them: one by one, with oh or double, or in pairs."""
    digits, style = draw.choices(DIGITS, k=count), draw.random()
    if style < 0.2 and count == 4:
        return " ".join(f"{draw.choice(TENS)} {draw.choice(DIGITS[1:])}" for _ in range(2))
    return " ".join(["double", *digits[1:]] if style < 0.3 else digits).replace("zero", draw.choice(["zero", "oh"]))


def score(folder: Path, model: str = "auto", silence: bool = True, verbose: bool = False) -> None:
    """Redact the recordings' transcripts, which are kept in the folder, and transcribe their silenced copies."""
    counts, kept = Counter[str](), folder / Path(model).name
    kept.mkdir(exist_ok=True)
    with asr.Transcriber(model) as transcriber:
        for audio in sorted(folder.glob("*.flac")):
            if not (saved := kept / f"{audio.stem}.json").exists():
                saved.write_text(asr.render(transcriber.transcribe(audio, language="en", word_timestamps=True), "json"))
            plain, again = asr.read_transcript(saved), []
            redacted = asr.redact(plain, asr.Options(redact=("names", "numbers")), transcriber)
            if silence:
                asr.write_redacted_audio(audio, kept / audio.name, redacted)
                again = _words(transcriber.transcribe(kept / audio.name, language="en", word_timestamps=True))
            script = json.loads(audio.with_suffix(".json").read_text())
            for outcome, detail in _outcomes(script, _words(plain), _words(redacted), again):
                counts[outcome] += 1
                if verbose and detail:
                    print(audio.name, outcome, detail)
    removed, missed = (sum(counts[key] for key in counts if key.endswith(end)) for end in ("removed", "missed"))
    shares = {
        "removed_percent": 100 * removed / (removed + missed),
        "other_lost_percent": 100 * counts["other lost"] / (counts["other lost"] + counts["other kept"]),
        "came_back": counts["came back"] if silence else None,
    }
    print_figures({"model": model, "speech": "synthesised", "spoken": removed + missed, **shares, **counts})


def _words(transcript: asr.Transcript) -> list[asr.Word]:
    return [word for segment in transcript.segments for word in segment.words if letters_of(word.word)]


def _outcomes(
    script: Sequence[Part], plain: Sequence[asr.Word], redacted: Sequence[asr.Word], again: Sequence[asr.Word]
) -> Iterator[tuple[str, str]]:
    """Yield what became of each name, number and other word, with the details of a fault."""
    left = {(word.start, _bare(REDACTION_MARK.sub("", word.word))) for word in redacted}
    for index, ((text, kind), words) in enumerate(zip(script, _written_for(script, plain), strict=True)):
        if kind:  # a model may write the words beside it twice
            beside = {letters_of(each) for each, other in script[max(0, index - 1) : index + 2] if not other}
            words = [each for each in words if not (_bare(each.word) in beside or _is_stray_figure(kind, each.word))]
        stay = [
            any(start == word.start and rest and rest in _bare(word.word) for start, rest in left) for word in words
        ]
        written = "".join(word.word for word in words)
        if not kind:
            yield from (("other kept", "") if each else ("other lost", f"{text} as{written}") for each in stay)
            yield from (("other heard again", "") for word in words if _is_among(word, again))
        elif not words:
            yield "never written", text
        elif any(stay):
            yield f"{kind} missed", f"{text} as{written}"
        else:
            yield f"{kind} removed", ""
            start, end = words[0].start - NEAR_SECONDS, words[-1].end + NEAR_SECONDS
            near = [word for word in again if word.end > start and word.start < end]
            if _gives_away(near, text, words):
                yield "came back", f"{text} in{''.join(word.word for word in near)}"


def _is_stray_figure(kind: str, word: str) -> bool:
    return kind == "name" and _bare(word).isdigit()


def _is_among(word: asr.Word, words: Sequence[asr.Word]) -> bool:
    return any(_bare(each.word) == _bare(word.word) and abs(each.start - word.start) < NEAR_SECONDS for each in words)


def _bare(word: str) -> str:
    return letters_of(re.sub(r"['’]s\b", "", word))


def _gives_away(heard: Sequence[asr.Word], said: str, written: Sequence[asr.Word]) -> bool:
    """Whether any word of a name or address is heard, as it was said or first written, or two digits in a row."""

    def digits(texts: Sequence[str]) -> str:
        figures = (str(DIGITS.index(text)) if text in DIGITS else text for text in texts)
        return re.sub(r"\D", "", "".join(figures))

    now, before = ([_bare(word.word) for word in each] for each in (heard, written))
    telling = {*before, *map(_bare, said.split())} - {*DIGITS, "at", "oh"}
    pairs = re.findall(r"(?=(\d\d))", digits(before))
    return any(len(word) > 1 and word in telling for word in now) or any(pair in digits(now) for pair in pairs)


def _written_for(script: Sequence[Part], words: Sequence[asr.Word]) -> list[list[asr.Word]]:
    """Share the words out among the script's parts by edit distance. A name or number takes any words in a row."""
    best: list[tuple[float, tuple[int, ...]]] = [(stop, (stop,)) for stop in range(len(words) + 1)]  # cost and borders
    for text, kind in script:
        longest = 2 * len(text.split()) + 1 if kind else 2
        best = [
            min(
                (best[first][0] + _cost(text, kind, words[first:stop]), (*best[first][1], stop))
                for first in range(max(0, stop - longest), stop + 1)
            )
            for stop in range(len(words) + 1)
        ]
    borders = best[-1][1]
    return [list(words[borders[index] : borders[index + 1]]) for index in range(len(script))]


def _cost(text: str, kind: str | None, words: Sequence[asr.Word]) -> float:
    """Return one less the likeness of their letters. Words that are left over go to a name or number beside them."""
    if not words:
        return 3.0 if kind else 1.0
    written = "".join(word.word for word in words)
    if kind == "number" and re.search(r"\d", written):
        return 0.5 * sum(not re.search(r"\d", word.word) and letters_of(word.word) not in DIGITS for word in words)
    unlike = 1 - SequenceMatcher(None, letters_of(text), letters_of(written)).ratio()
    return unlike if kind else unlike + 0.5 * (len(words) - 1)


if __name__ == "__main__":
    run(speak, score)
