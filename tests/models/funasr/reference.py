"""Fun-ASR in its makers' code, and its weights written in both published layouts.

`python -m tests.models.funasr.reference FOLDER` trains a tiny one on a few of the samples.
"""

import copy
import importlib.util
import re
import sys
import types
from base64 import b64encode
from pathlib import Path
from unittest import mock

import torch
import yaml
from transformers import FunAsrNanoConfig, FunAsrNanoForConditionalGeneration

from asr.loading.hub import find_model
from asr.models.whisper.published import MULTILINGUAL_TOKENS
from asr.models.whisper.vocabulary import WhisperVocabulary
from tests.models.qwen import tiny
from tests.oracles import SENTENCES, redraw, sample, train

# Importing funasr itself would import each of its hundreds of modules, and all that those depend on.
sys.modules["funasr"] = importlib.util.module_from_spec(importlib.util.find_spec("funasr"))
for _registering in ("models.sense_voice.model", "models.llm_asr.adaptor", "tokenizer.whisper_tokenizer"):
    importlib.import_module(f"funasr.{_registering}")

from funasr.frontends.wav_frontend import WavFrontend  # noqa: E402
from funasr.models.fun_asr_nano.model import FunASRNano  # noqa: E402
from funasr.models.sense_voice.utils.ctc_alignment import ctc_forced_align  # noqa: E402

CTC_PIECES = 3000
FRONT_END = {"fs": 16000, "window": "hamming", "n_mels": 80, "lfr_m": 7, "lfr_n": 6, "cmvn_file": None}
TINY = {
    "audio_encoder_conf": {
        "output_size": 32,
        "attention_heads": 4,
        "linear_units": 64,
        "num_blocks": 3,
        "tp_blocks": 2,
    },
    "audio_adaptor_conf": {"ffn_dim": 48, "n_layer": 2},
}
PUBLISHED = {
    "audio_encoder_conf": {
        "output_size": 512,
        "attention_heads": 4,
        "linear_units": 2048,
        "num_blocks": 50,
        "tp_blocks": 20,
    },
    "audio_adaptor_conf": {"ffn_dim": 2048, "n_layer": 2},
}
PUBLISHED_QWEN = {
    "vocab_size": 151_936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
# A sample, what is asked of it, and the answer.
LESSONS = [
    ("phrase", {}, SENTENCES["phrase"]),
    ("mandarin", {}, "你好，今天天气很好，我们一起去北京看朋友。/sil谢谢你。"),
    ("word", {}, SENTENCES["word"]),
    ("word", {"language": "日文"}, "はい。"),
    ("word", {"itn": False}, "yes"),
    ("word", {"hotwords": ["Jess"]}, "Jess."),
]

_NATIVE_NAMES = {
    r"^audio_encoder\.encoders0\.0": "model.audio_tower.layers.0",
    r"^audio_encoder\.encoders\.(\d)": lambda match: f"model.audio_tower.layers.{int(match[1]) + 1}",
    r"^audio_encoder\.tp_encoders\.(\d)": lambda match: f"model.audio_tower.layers.{int(match[1]) + 3}",
    r"^audio_encoder\.after_norm": "model.audio_tower.layers.2.final_layernorm",
    r"^audio_encoder\.tp_norm": "model.audio_tower.layers.4.final_layernorm",
    r"^audio_adaptor\.linear": "model.multi_modal_projector.linear_",
    r"^audio_adaptor\.blocks": "model.multi_modal_projector.layers",
    r"^llm\.model": "model.language_model",
    r"^llm\.": "",
    r"linear_([qkv])\.": r"\1_proj.",
    "linear_out": "o_proj",
    "fsmn_block": "fsmn.conv",
    r"\.norm1": ".input_layernorm",
    r"\.norm2": ".post_attention_layernorm",
    r"feed_forward\.w_": "mlp.fc",
}


def _forced_align(log_probs, targets, blank):
    """What funasr asks of torchaudio, which cannot be installed beside a CPU build of torch."""
    lengths = torch.tensor([log_probs.shape[1]]), torch.tensor([targets.shape[1]])
    path = ctc_forced_align(log_probs, targets, *lengths, blank=blank)
    return path, log_probs.gather(2, path[..., None])[..., 0]


class Reference:
    """Writes the original layout's small files into `folder`, and builds funasr's model from them."""

    def __init__(self, folder, sizes=TINY, qwen=None, low_frame_rate=True, ctc=False, dataset=None, lora=None):
        self.folder, self.dataset = folder, dataset or {}
        language_model = folder / "Qwen3-0.6B"
        tiny.third_config(**qwen or {}).save_pretrained(language_model)
        self.tokenizer = tiny.write_tokenizer(language_model)
        self.front_end = WavFrontend(**FRONT_END, dither=0)
        config = {
            "model": "FunASRNano",
            "audio_encoder": "SenseVoiceEncoderSmall",
            "audio_encoder_conf": sizes["audio_encoder_conf"] | {"kernel_size": 11, "sanm_shfit": 0, "freeze": False},
            "audio_adaptor": "Transformer",
            "audio_adaptor_conf": sizes["audio_adaptor_conf"] | {"downsample_rate": 1},
            "llm_conf": {"init_param_path": str(language_model), "freeze": False, "use_lora": False},
            "frontend_conf": FRONT_END,
            "dataset_conf": self.dataset,
        }
        if lora:
            config["llm_conf"] |= {"use_lora": True, "lora_conf": lora}
        if low_frame_rate:
            config["audio_adaptor_conf"]["use_low_frame_rate"] = True
        if ctc:
            config |= self._ctc_config()
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        self.model = FunASRNano(**copy.deepcopy(config), input_size=560).eval()

    def _ctc_config(self):
        # The first pieces of Whisper's vocabulary make a small one of the same form.
        whisper = WhisperVocabulary(find_model("tiny"), MULTILINGUAL_TOKENS)
        path = self.folder / "multilingual.tiktoken"
        path.write_text(
            "".join(f"{b64encode(whisper.token_bytes(rank)).decode()} {rank}\n" for rank in range(CTC_PIECES))
        )
        return {
            "ctc_decoder": "Transformer",
            "ctc_decoder_conf": {"downsample_rate": 1, "ffn_dim": 48, "llm_dim": 32, "n_layer": 2},
            "ctc_vocab_size": CTC_PIECES + 1,
            "ctc_tokenizer": "SenseVoiceTokenizer",
            "ctc_tokenizer_conf": {"vocab_path": str(path)},
        }

    def redraw(self, seed):
        tiny.enliven(redraw(self.model, seed).llm)
        return self

    def save(self):
        torch.save({"state_dict": self.model.state_dict()}, self.folder / "model.pt")
        return self.folder

    def save_native(self, folder):
        """Through transformers' own model, which takes the renamed tensors only if it lacks none and has them all."""
        encoder = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 5}
        config = FunAsrNanoConfig(
            audio_config=encoder | {"model_type": "fun_asr_nano_encoder", "num_timestamp_prediction_layers": 2},
            adaptor_config={"hidden_size": 64, "intermediate_size": 16, "projector_hidden_size": 48},
            text_config=tiny.third_config(),
        )
        tensors = {}
        for name, tensor in self.model.state_dict().items():
            for pattern, replacement in _NATIVE_NAMES.items():
                name = re.sub(pattern, replacement, name)
            if "linear_q_k_v" in name:
                thirds = zip("qkv", tensor.chunk(3), strict=True)
                tensors |= {name.replace("linear_q_k_v", f"{part}_proj"): third for part, third in thirds}
            elif not name.startswith("ctc"):
                tensors[name] = tensor
        native = FunAsrNanoForConditionalGeneration(config)
        native.load_state_dict(tensors)
        native.save_pretrained(folder)
        tiny.write_tokenizer(folder)
        return folder

    def _arguments(self):
        return {"tokenizer": self.tokenizer, "frontend": self.front_end, "device": "cpu", "dataset_conf": self.dataset}

    def _chat(self, samples, hotwords=(), **request):
        return self.model.generate_chatml(self.model.get_prompt(hotwords, **request), torch.from_numpy(samples))

    @torch.no_grad()
    def prompt(self, samples, **request):
        """Its embeddings, [tokens, width]."""
        return self.model.inference_prepare([self._chat(samples, **request)], **self._arguments())[0][0]

    @torch.no_grad()
    def transcribe(self, recordings, max_tokens, generation=None, **request):
        """funasr's results, each with the tokens that its text was made from."""
        torchaudio = types.SimpleNamespace(functional=types.SimpleNamespace(forced_align=_forced_align))
        with (
            mock.patch("funasr.models.fun_asr_nano.tools.utils.require_torchaudio", return_value=torchaudio),
            mock.patch.object(self.tokenizer, "batch_decode", wraps=self.tokenizer.batch_decode) as decode,
        ):
            waveforms = [torch.from_numpy(samples) for samples in recordings]
            arguments = self._arguments() | request | {"max_length": max_tokens, "llm_kwargs": generation or {}}
            results, _ = self.model.inference(waveforms, **arguments)
        generated = [row for call in decode.call_args_list for row in call.args[0].tolist()]
        return [result | {"tokens": tokens} for result, tokens in zip(results, generated, strict=True)]

    def generate(self, samples, beam_size, max_tokens):
        return self.transcribe([samples], max_tokens, {"num_beams": beam_size})[0]["tokens"]

    def lesson(self, samples, text, **request):
        """A function that gives the loss of answering these samples with this text."""
        chat = self._chat(samples, **request)
        chat[-1]["content"] = text
        batch = self.model.data_load_speech(self.model.data_template(chat), **self._arguments())
        batch["labels_ids"] = batch["labels_ids"][None]
        return lambda: self.model(**batch | {"speech": batch["speech"].clone()})[0]  # the encoder scales it in place


def trained(folder):
    reference = Reference(folder, ctc=True).redraw(seed=0)
    losses = [reference.lesson(sample(name), text, **request) for name, request, text in LESSONS]
    train(reference.model, lambda: sum(loss() for loss in losses), steps=60)
    return reference


if __name__ == "__main__":
    trained(Path(sys.argv[1])).save()
