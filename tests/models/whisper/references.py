"""Running Whisper in our engine and in transformers, on the same weights and features."""

import torch
import transformers

from asr.contract.family import Instruction
from asr.engine.requests import Clip, GenerateRequest
from asr.sampling.params import SamplingParams


def request(model, samples, timestamps=True, language="en", **settings):
    clip = Clip(model, samples)
    prompt = model.prompt(Instruction(language=language, timestamps=timestamps), clip.rows)
    params = SamplingParams(
        rules=model.rules(timestamps, (-1,)),
        beam_policy=model.beam_policy,
        max_tokens=prompt.max_new_tokens,
        **settings,
    )
    return GenerateRequest(clip, prompt, params)


def features(model, samples):
    """[bins, frames], as both oracles take them."""
    return model.encoder.features(torch.from_numpy(samples), 3000).T


class TransformersOracle:
    def __init__(self, folder):
        self.transformers = transformers.WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=torch.float32
        ).eval()

    def greedy(self, mel, timestamps, language="en"):
        """transformers' tokens for one window, without the prompt and the end."""
        settings = {"language": language, "task": "transcribe", "return_timestamps": timestamps}
        [tokens] = self.transformers.generate(mel[None], force_unique_generate_call=True, **settings).tolist()
        return tuple(
            token for token in tokens[3 if timestamps else 4 :] if token != self.transformers.config.eos_token_id
        )


def word_time_errors(ours, theirs):
    """The differences of starts and of ends. The oracle's words are matched by their places in the text."""
    starts, ends, place = {}, {}, 0
    for word in theirs:
        starts[place] = word.start
        ends[place := place + len(word.word)] = word.end
    errors, place = [], 0
    for word in ours:
        errors.append(abs(word.start - starts.get(place, torch.inf)))
        errors.append(abs(word.end - ends.get(place := place + len(word.word), torch.inf)))
    return errors
