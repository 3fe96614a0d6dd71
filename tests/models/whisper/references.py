"""Whisper's two oracles, on the same weights and features as our engine."""

import re

import torch
import transformers
import whisper
import whisper.timing

from asr.contract.family import Instruction
from asr.engine.requests import Clip, Generate
from asr.sampling.plan import Plan

_RENAMES = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}


def request(model, samples, timestamps=True, language="en", **settings):
    clip = Clip(model, samples)
    prompt = model.prompt(Instruction(language=language, timestamps=timestamps), clip.rows)
    plan = Plan(
        rules=model.rules(timestamps, (-1,)),
        beam_policy=model.beam_policy,
        max_tokens=prompt.max_new_tokens,
        **settings,
    )
    return Generate(clip, prompt, plan)


def features(model, samples):
    """[bins, frames], as both oracles take them."""
    return model.encoder.features(torch.from_numpy(samples), 3000).T


class Oracles:
    def __init__(self, folder):
        self.transformers = transformers.WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=torch.float32
        ).eval()
        config = self.transformers.config
        audio = config.num_mel_bins, 1500, config.d_model, config.encoder_attention_heads, config.encoder_layers
        text = config.vocab_size, 448, config.d_model, config.decoder_attention_heads, config.decoder_layers
        self.openai = whisper.model.Whisper(whisper.model.ModelDimensions(*audio, *text)).eval()
        renamed = {}
        for name, tensor in self.transformers.state_dict().items():
            for old, new in _RENAMES.items():
                name = re.sub(old, new, name)
            renamed[name] = tensor
        del renamed["proj_out.weight"]
        self.openai.load_state_dict(renamed)
        heads = torch.zeros(config.decoder_layers, config.decoder_attention_heads, dtype=torch.bool)
        heads[tuple(zip(*self.transformers.generation_config.alignment_heads, strict=True))] = True
        self.openai.alignment_heads = heads.to_sparse()

    def greedy(self, mel, timestamps, language="en"):
        """transformers' tokens for one window, without the prompt and the end."""
        settings = {"language": language, "task": "transcribe", "return_timestamps": timestamps}
        [tokens] = self.transformers.generate(mel[None], force_unique_generate_call=True, **settings).tolist()
        return tuple(
            token for token in tokens[3 if timestamps else 4 :] if token != self.transformers.config.eos_token_id
        )

    def search(self, mel, **settings):
        return whisper.decode(self.openai, mel, whisper.DecodingOptions(language="en", fp16=False, **settings))

    def words(self, mel, tokens, samples):
        """openai-whisper's timed words, with their punctuation joined on as it does."""
        tokenizer = whisper.tokenizer.get_tokenizer(
            True, num_languages=self.openai.num_languages, language="en", task="transcribe"
        )
        words = whisper.timing.find_alignment(
            self.openai, tokenizer, [each for each in tokens if each < tokenizer.eot], mel, samples // 160
        )
        whisper.timing.merge_punctuations(words, "\"'“¿([{-", "\"'.。,，!！?？:：”)]}、")
        return [word for word in words if word.word]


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
