"""openai-whisper, on the weights of a transformers model. Only the system tests install it."""

import re

import torch
import whisper
import whisper.timing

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


class OpenAiOracle:
    def __init__(self, source):
        config = source.config
        audio = config.num_mel_bins, 1500, config.d_model, config.encoder_attention_heads, config.encoder_layers
        text = config.vocab_size, 448, config.d_model, config.decoder_attention_heads, config.decoder_layers
        self.openai = whisper.model.Whisper(whisper.model.ModelDimensions(*audio, *text)).eval()
        renamed = {}
        for name, tensor in source.state_dict().items():
            for old, new in _RENAMES.items():
                name = re.sub(old, new, name)
            renamed[name] = tensor
        del renamed["proj_out.weight"]
        self.openai.load_state_dict(renamed)
        heads = torch.zeros(config.decoder_layers, config.decoder_attention_heads, dtype=torch.bool)
        heads[tuple(zip(*source.generation_config.alignment_heads, strict=True))] = True
        self.openai.alignment_heads = heads.to_sparse()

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
