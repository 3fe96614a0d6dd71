"""A tiny Canary checkpoint made with transformers, the oracle."""

import string

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    CanaryConfig,
    CanaryForConditionalGeneration,
    CanaryProcessor,
    ParakeetFeatureExtractor,
    PreTrainedTokenizerFast,
)
from transformers.models.canary.processing_canary import LANGUAGE_CODE_TO_NAME

from tests.oracles import redraw, sample

END = 3
LANGUAGES = sorted(LANGUAGE_CODE_TO_NAME)
OTHERS = [code for code in LANGUAGES if code != "en"]
PAIRS = [*((code, None) for code in LANGUAGES), *(pair for code in OTHERS for pair in [("en", code), (code, "en")])]
SWITCHES = "pnc nopnc startofcontext emo:undefined noitn notimestamp nodiarize"
CONTROLS = [
    *("<unk>", "<|nospeech|>", "<pad>", "<|endoftext|>", "<|startoftranscript|>"),
    *(f"<|{name}|>" for name in [*SWITCHES.split(), *LANGUAGES]),
]
PIECES = [*CONTROLS, *f"▁{string.ascii_letters}äöüßñí.,", *string.digits]
# For one request. The published template is compared with in test_real_weights.py.
TEMPLATE = (
    "{% set asked = messages[0].content[-1] %}<|startofcontext|><|startoftranscript|><|emo:undefined|>"
    "<|{{ asked.source_language }}|><|{{ asked.target_language }}|><|{{ '' if asked.punctuation else 'no' }}pnc|>"
    "<|noitn|><|notimestamp|><|nodiarize|>"
)
SIZES = {"hidden_size": 48, "num_attention_heads": 4, "num_key_value_heads": 4, "intermediate_size": 96}
ENCODER = SIZES | {"num_hidden_layers": 2, "num_mel_bins": 128, "subsampling_conv_channels": 8, "scale_input": False}
DECODER = SIZES | {"num_hidden_layers": 3, "head_dim": 12, "vocab_size": len(PIECES)}


def make_processor():
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(PIECES)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(CONTROLS)
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
    return CanaryProcessor(ParakeetFeatureExtractor(feature_size=128), wrapped, TEMPLATE)


PROCESSOR = make_processor()


def prompt_of(processor, instruction):
    asked = instruction.language, instruction.to_language, instruction.punctuation
    [tokens] = processor.apply_transcription_request(sample("word")[:1600], *asked)["decoder_input_ids"].tolist()
    return [processor.tokenizer.convert_tokens_to_ids("▁"), *tokens]  # which transformers' template lacks


def random_oracle():
    config = CanaryConfig(encoder_config=dict(ENCODER), decoder_config=dict(DECODER), vocab_size=len(PIECES))
    oracle = redraw(CanaryForConditionalGeneration(config), seed=0).requires_grad_(False)
    for layer in oracle.model.decoder.layers:  # or the tied head would mostly repeat the last token
        for linear in (layer.encoder_attn.q_proj, layer.encoder_attn.o_proj, layer.mlp.fc2):
            linear.weight *= 3
    oracle.proj_out.bias[END] = 2.5  # so that some searches end early, and others do not
    return oracle


def save(oracle, folder):
    oracle.save_pretrained(folder)
    PROCESSOR.save_pretrained(folder)
    return folder
