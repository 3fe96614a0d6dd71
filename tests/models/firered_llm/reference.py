"""FireRedASR-LLM in its makers' code, and its weights written in both published layouts.

`python -m tests.models.firered_llm.reference FOLDER` trains a tiny one on a few of the samples.
"""

import json
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from unittest import mock

import kaldiio
import torch
from fireredasr.data.asr_feat import CMVN
from fireredasr.models.fireredasr_llm import FireRedAsrLlm
from fireredasr.models.module.adapter import Adapter
from fireredasr.models.module.conformer_encoder import ConformerEncoder
from fireredasr.tokenizer.llm_tokenizer import LlmTokenizerWrapper
from safetensors.torch import save_file
from transformers import Qwen2ForCausalLM

from tests.models.firered.checkpoints import STATISTICS, oracle_inputs
from tests.models.qwen import tiny
from tests.oracles import SENTENCES, redraw, sample, train

TINY = {"idim": 80, "n_layers_enc": 2, "n_head": 4, "d_model": 32, "kernel_size": 33}
PUBLISHED = TINY | {"n_layers_enc": 16, "n_head": 20, "d_model": 1280}
PUBLISHED_QWEN = {
    "vocab_size": 152_064,
    "hidden_size": 3584,
    "intermediate_size": 18_944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}
LORA_RANK, LORA_SCALE = 64, 0.25
LESSONS = {name: LlmTokenizerWrapper.clean_text(SENTENCES[name]) for name in ("phrase", "word", "mandarin")}


def _adapt(layer):
    """Give a layer a low-rank update that runs beside it, as in training, and is never merged."""
    down = torch.randn(LORA_RANK, layer.in_features) / layer.in_features**0.5
    up = torch.randn(layer.out_features, LORA_RANK) * 0.3
    layer.register_forward_hook(lambda _, inputs, output: output + LORA_SCALE * inputs[0] @ down.T @ up.T)
    return down, up


def _save_shards(tensors, folder):
    for shard in (1, 2):
        half = {name: tensors[name] for name in sorted(tensors)[shard - 1 :: 2]}
        save_file(half, folder / f"model-0000{shard}-of-00002.safetensors")


class Reference:
    def __init__(self, folder, sizes=TINY, qwen=None):
        self.folder, self.base_folder, self.sizes = folder, folder / "Qwen2-7B-Instruct", sizes
        tiny.write_tokenizer(self.base_folder)
        self.tokenizer = LlmTokenizerWrapper.build_llm_tokenizer(self.base_folder)
        speech_token = self.tokenizer.convert_tokens_to_ids("<speech>")
        config = tiny.second_config(bos_token_id=tiny.TURN_START, default_speech_token_id=speech_token, **qwen or {})

        torch.manual_seed(0)
        encoder = ConformerEncoder(*(sizes[name] for name in ("idim", "n_layers_enc", "n_head", "d_model")))
        adapter = Adapter(sizes["d_model"], config.hidden_size, 2)
        self.model = FireRedAsrLlm(encoder, Qwen2ForCausalLM(config), adapter, False, False).eval()
        self.factors = {name: _adapt(layer) for name, layer in self.model.llm.named_modules() if name.endswith("_proj")}

    def redraw(self, seed):
        tiny.enliven(redraw(self.model, seed).llm)
        return self

    def save(self):
        self.model.llm.config.save_pretrained(self.base_folder)
        base = self.model.llm.state_dict()
        if self.model.llm.device.type == "meta":  # only a pickle can hold shapes without values
            torch.save(base, self.base_folder / "pytorch_model.bin")
        else:
            _save_shards(base, self.base_folder)
        tuned = {name: tensor for name, tensor in self.model.state_dict().items() if not name.startswith("llm.")}
        for name, factors in self.factors.items():
            for part, factor in zip("AB", factors, strict=True):
                tuned[f"llm.base_model.model.{name}.lora_{part}.default.weight"] = factor
        arguments = Namespace(encoder_downsample_rate=2, use_lora=1, freeze_llm=0)
        torch.save({"args": arguments, "model_state_dict": tuned}, self.folder / "model.pth.tar")
        torch.save({"args": Namespace(**self.sizes)}, self.folder / "asr_encoder.pth.tar")
        kaldiio.save_mat(str(self.folder / "cmvn.ark"), STATISTICS)
        return self.folder

    def save_merged(self, folder):
        tiny.write_tokenizer(folder)
        tensors = self.model.state_dict()
        for name, (down, up) in self.factors.items():
            tensors[f"llm.{name}.weight"] = tensors[f"llm.{name}.weight"] + LORA_SCALE * up @ down
        _save_shards(tensors, folder)
        whole = {
            "architectures": ["FireRedASR2ForConditionalGeneration"],
            "audio_encoder_conf": self.sizes,
            "encoder_downsample_rate": 2,
        }
        (folder / "config.json").write_text(json.dumps(self.model.llm.config.to_dict() | whole))
        statistics = CMVN(str(self.save() / "cmvn.ark"))
        front_end = {name: getattr(statistics, name).tolist() for name in ("means", "inverse_std_variences")}
        (folder / "preprocessor_config.json").write_text(json.dumps(front_end))
        return folder

    def _text(self, answer=None):
        """Token ids, their mask and their labels."""
        # The makers' code expects lists, which the transformers of its day returned.
        apply = self.tokenizer.apply_chat_template
        with mock.patch.object(self.tokenizer, "apply_chat_template", partial(apply, return_dict=False)):
            return LlmTokenizerWrapper.preprocess_texts([answer or ""], self.tokenizer, 128, decode=not answer)[:3]

    def _embed(self, features, input_ids, mask, labels=None):
        rows, _ = self.model.encoder_projector(*self.model.encoder(*features)[:2])
        embeddings = self.model.llm.get_input_embeddings()(input_ids)
        return self.model._merge_input_ids_with_speech_features(rows, embeddings, input_ids, mask, labels)

    @torch.no_grad()
    def prompt(self, samples):
        """Its embeddings, [tokens, width]."""
        return self._embed(oracle_inputs([samples]), *self._text()[:2])[0][0]

    @torch.no_grad()
    def generate(self, samples, beam_size, max_tokens):
        inputs = *oracle_inputs([samples]), *self._text()[:2]
        recipe = {"repetition_penalty": 3.0, "llm_length_penalty": 1.0} if beam_size > 1 else {}
        return self.model.transcribe(*inputs, beam_size, max_tokens, **recipe)[0].tolist()

    def lesson(self, samples, text):
        """A function that gives the loss of answering these samples with this text."""
        features, (input_ids, mask, labels) = oracle_inputs([samples]), self._text(text)
        labels[:, : self._text()[0].shape[1]] = -100

        def loss():
            embeddings, _, spread_labels = self._embed(features, input_ids, mask, labels)
            return self.model.llm(inputs_embeds=embeddings, labels=spread_labels).loss

        return loss


def trained(folder):
    reference = Reference(folder, TINY | {"n_layers_enc": 1}).redraw(seed=0)
    losses = [reference.lesson(sample(name), text) for name, text in LESSONS.items()]
    train(reference.model, lambda: sum(loss() for loss in losses), steps=60)
    return reference


if __name__ == "__main__":
    trained(Path(sys.argv[1])).save()
