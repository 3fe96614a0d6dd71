"""FireRed checkpoints in the published layout, and the makers' code that reads them: the oracles.

`python -m tests.models.firered.checkpoints FOLDER` trains tiny ones on a few of the samples.
"""

import importlib
import importlib.util
import io
import re
import runpy
import sys
import types
from argparse import Namespace
from pathlib import Path

import kaldiio
import numpy as np
import sentencepiece
import torch
import torch.nn.functional as F
from fireredasr.data.asr_feat import KaldifeatFbank
from fireredasr.models.fireredasr_aed import FireRedAsrAed as FirstAed
from torch.nn.utils.rnn import pad_sequence

from tests.oracles import SENTENCES, redraw, sample, train


def _import_second_version():
    """Without its __init__, which silences all warnings, and with funasr's forced alignment for torchaudio's."""
    funasr, firered = (importlib.util.find_spec(name).submodule_search_locations for name in ("funasr", "fireredasr2"))
    align = runpy.run_path(f"{funasr[0]}/models/sense_voice/utils/ctc_alignment.py")["ctc_forced_align"]

    def forced_align(scores, tokens, blank):
        return align(scores, tokens, torch.tensor(scores.shape[1:2]), torch.tensor(tokens.shape[1:]), blank), None

    sys.modules["fireredasr2"] = types.ModuleType("fireredasr2")
    sys.modules["fireredasr2"].__path__ = firered
    sys.modules["torchaudio"] = types.SimpleNamespace(functional=types.SimpleNamespace(forced_align=forced_align))
    try:
        importlib.import_module("fireredasr2.models.fireredasr_aed")
    finally:
        del sys.modules["torchaudio"]  # transformers would take it for the real one
    return importlib.import_module("fireredasr2.asr")


second = _import_second_version()

PAD, START, END = 2, 3, 4
CONTROLS = ["<blank>", "<unk>", "<pad>", "<sos>", "<eos>"]
LABELS = [*CONTROLS, "en", "es", "fr", "de", "iw", "jw", "ceb", "zh", "mandarin", "yue", "wu", "min", "north", "xinan"]
TINY = {"n_layers_enc": 2, "n_layers_dec": 2, "n_head": 4, "d_model": 32}
PUBLISHED = {"n_layers_enc": 16, "n_layers_dec": 16, "n_head": 20, "d_model": 1280}
LESSONS = {name: re.sub(r"[^\w ]", "", SENTENCES[name]).upper() for name in ("phrase", "word", "mandarin")}
LANGUAGE_LESSONS = {"phrase": ["en"], "word": ["de"], "mandarin": ["zh", "mandarin"]}  # a wrong label shows its effect


def _train_sentencepiece():
    file = io.BytesIO()
    english = [text.upper() for text in SENTENCES.values() if text.isascii()]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(english), model_writer=file, model_type="bpe", vocab_size=90, minloglevel=2
    )
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())


ENGLISH = _train_sentencepiece()
PIECES = [*CONTROLS, "<sil>", *map(ENGLISH.id_to_piece, range(3, len(ENGLISH))), *sorted(set(LESSONS["mandarin"]))]


def filter_banks(samples):
    return KaldifeatFbank(dither=0.0)((16_000, samples * 32768))


_FRAMES = filter_banks(sample("garden")).astype(np.float64)
STATISTICS = np.array([[*_FRAMES.sum(0), len(_FRAMES)], [*np.square(_FRAMES).sum(0), 0]])


def oracle_inputs(recordings):
    """Padded features and their lengths."""
    frames = [torch.tensor((filter_banks(each) - _FRAMES.mean(0)) / _FRAMES.std(0)).float() for each in recordings]
    return pad_sequence(frames, batch_first=True), torch.tensor([len(each) for each in frames])


def make_oracle(kind, **sizes):
    """`kind` is v1, v2 or lid. FireRedLID is the first version's network with another name for its decoder."""
    fixed = {"idim": 80, "kernel_size": 33, "pe_maxlen": 5000, "residual_dropout": 0, "dropout_rate": 0}
    ids = {"pad_id": PAD, "sos_id": START, "eos_id": END, "odim": len(LABELS if kind == "lid" else PIECES)}
    arguments = Namespace(**fixed | ids | sizes)
    oracle = (second.FireRedAsrAed if kind == "v2" else FirstAed)(arguments)
    oracle.kind, oracle.arguments = kind, arguments
    return oracle.eval()


def oracle_logits(oracle, encoded, mask, tokens):
    """The makers' decoder has no forward method."""
    decoder = oracle.decoder
    hidden = decoder.tgt_word_emb(tokens) * decoder.scale + decoder.positional_encoding(tokens)
    for layer in decoder.layer_stack:
        hidden = layer(hidden, encoded, decoder.ignored_target_position_is_0(tokens, PAD), mask)
    return decoder.tgt_word_prj(decoder.layer_norm_out(hidden))


@torch.no_grad()
def random_oracle(kind):
    oracle = redraw(make_oracle(kind, **TINY), seed=1)
    table, norm = oracle.decoder.tgt_word_emb.weight, oracle.decoder.layer_norm_out
    table /= 2
    norm.weight *= torch.tensor([-4, 4]).repeat(TINY["d_model"] // 2)  # or the tied head only repeats its input
    norm.bias += 3 * table[END] / table[END].square().sum()  # so that some beams end early, and others do not
    table[PAD] = 0  # as in training; the makers' search would hide a generated pad from later tokens
    return oracle


def trained_oracle(kind):
    torch.manual_seed(0)
    oracle = make_oracle(kind, **TINY | {"n_layers_enc": 1})
    oracle.decoder.tgt_word_emb.weight.data *= 0.2
    if kind == "lid":
        answers = [[LABELS.index(label) for label in labels] for labels in LANGUAGE_LESSONS.values()]
    else:
        spellings = [ENGLISH.encode(text, out_type=str) if text.isascii() else text for text in LESSONS.values()]
        answers = [[PIECES.index(piece) for piece in pieces] for pieces in spellings]
    lessons = [
        (oracle_inputs([sample(name)]), torch.tensor([[START, *answer, END]]))
        for name, answer in zip(LESSONS, answers, strict=True)
    ]

    def loss(inputs, tokens):
        encoded, rows, mask = oracle.encoder(*inputs)
        decoding = F.cross_entropy(oracle_logits(oracle, encoded, mask, tokens[:, :-1]).mT, tokens[:, 1:])
        if kind != "v2":
            return decoding
        return decoding + 0.3 * F.ctc_loss(oracle.ctc(encoded)[0], tokens[0, 1:-1], [int(rows)], [tokens.shape[1] - 2])

    train(oracle, lambda: sum(loss(*lesson) for lesson in lessons), steps=50 if kind == "lid" else 80, rate=1e-2)
    return oracle


def save(oracle, folder):
    arguments, tensors = dict(vars(oracle.arguments)), oracle.state_dict()
    vocabulary = arguments["odim"]
    folder.mkdir(parents=True, exist_ok=True)
    if oracle.kind == "lid":
        tensors = {re.sub("^decoder", "lid_decoder", name): tensor for name, tensor in tensors.items()}
        arguments |= {"lid_odim": vocabulary, "odim": 8667, "n_layers_dec": 16}  # not the sizes of this decoder
    else:
        (folder / "train_bpe1000.model").write_bytes(ENGLISH.serialized_model_proto())
    torch.save({"args": Namespace(**arguments), "model_state_dict": tensors}, folder / "model.pth.tar")
    pieces = LABELS if oracle.kind == "lid" else PIECES
    pieces = [*pieces, *(chr(0xAC00 + index) for index in range(vocabulary - len(pieces)))]
    (folder / "dict.txt").write_text("".join(f"{piece} {index}\n" for index, piece in enumerate(pieces)), "utf-8")
    kaldiio.save_mat(str(folder / "cmvn.ark"), STATISTICS.astype(np.float32 if oracle.kind == "v1" else np.float64))
    return folder


if __name__ == "__main__":
    for kind in ("v1", "v2", "lid"):
        save(trained_oracle(kind), Path(sys.argv[1], kind))
