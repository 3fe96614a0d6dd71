"""What is Fun-ASR's own. tests/models/qwen has what it shares with FireRedASR2-LLM."""

import shutil
from dataclasses import replace

import pytest
import torch
import yaml

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from asr.models.funasr.family import HINT_TOKENS, MAX_NEW_TOKENS, FunAsr
from asr.models.funasr.text import LANGUAGES
from tests.models.funasr.reference import PUBLISHED, PUBLISHED_QWEN, Reference
from tests.oracles import SENTENCES, load, parameters_read, sample, total

PLAIN = Instruction(language=None)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("nano"), ctc=True).redraw(seed=1)


@pytest.fixture(scope="module")
def model(reference):
    with load(reference.save()) as loaded:
        yield loaded.model


@pytest.fixture
def copy(reference, model, tmp_path):
    return shutil.copytree(reference.folder, tmp_path / "copy")


@torch.inference_mode()
def encode(model, samples):
    return model.encoder.encode(torch.from_numpy(samples), False)


@torch.inference_mode()
def prompt_embeddings(model, samples, instruction):
    output = encode(model, samples)
    tokens = torch.tensor(model.prompt(instruction, len(output)).tokens)
    return model.decoder.embed_input_ids(tokens, torch.arange(len(tokens)), output[: (tokens < 0).sum()])


@pytest.mark.parametrize("length", [400, 1359, 1360, 2000, 43_000])
@torch.no_grad()
def test_features_and_encoder_output_match(reference, model, length):
    samples = sample("hello")[8000 : 8000 + length]
    features, rows = reference.front_end(torch.from_numpy(samples)[None], [length])
    torch.testing.assert_close(model.encoder.features(torch.from_numpy(samples)), features[0], atol=5e-3, rtol=0)
    hidden, _ = reference.model.audio_encoder(features, rows)
    adapted, _ = reference.model.audio_adaptor(hidden, rows)
    torch.testing.assert_close(encode(model, samples), torch.cat([adapted, hidden], 2)[0], atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("instruction", "same"),
    [
        (Instruction(language="en"), {"language": "英文"}),
        (Instruction(language="ja", itn=False), {"language": "日文", "itn": False}),
        (Instruction(language=None, itn=False), {"itn": False}),
        (Instruction(language="zh", hotwords=("北京", "Sayso")), {"language": "中文", "hotwords": ["北京", "Sayso"]}),
    ],
)
def test_the_prompt_is_funasrs(reference, model, instruction, same):
    found = prompt_embeddings(model, sample("word"), instruction)
    torch.testing.assert_close(found, reference.prompt(sample("word"), **same), atol=2e-3, rtol=0)


@pytest.mark.parametrize("dataset", [{"do_think": False}, {"sys_prompt": False}], ids=str)
def test_the_prompt_follows_the_training_settings(tmp_path, dataset):
    reference = Reference(tmp_path, dataset=dataset).redraw(seed=1)
    with load(reference.save()) as loaded:
        found = prompt_embeddings(loaded.model, sample("word"), PLAIN)
    torch.testing.assert_close(found, reference.prompt(sample("word")), atol=2e-3, rtol=0)


def test_context_comes_just_before_the_hotwords(reference, model):
    instruction = Instruction(language=None, context=tuple(model.tokenise(" A talk on stars.")), hotwords=("Vega",))
    text = reference.tokenizer.decode([token for token in model.prompt(instruction, 1).tokens if token >= 0])
    assert "**上下文信息：**\n\n\nA talk on stars.\n热词列表：[Vega]\n语音转写：<|im_end|>" in text


def test_the_longest_prompt_leaves_room_to_answer(model):
    hints = {"context": tuple(model.tokenise("1" * HINT_TOKENS)), "hotwords": ("1" * HINT_TOKENS,)}
    prompt = model.prompt(replace(PLAIN, **hints), model.encoder.rows(model.encoder.max_samples, False))
    assert len(prompt.tokens) + prompt.max_new_tokens <= model.decoder.max_positions
    assert prompt.max_new_tokens > 0.8 * MAX_NEW_TOKENS


def test_abilities_follow_the_checkpoint(model, tmp_path):
    assert model.capabilities == replace(FunAsr.published_capabilities("fun-asr-nano"), word_times=True)
    with load(Reference(tmp_path, low_frame_rate=False).save()) as multilingual:
        assert multilingual.model.capabilities == FunAsr.published_capabilities("fun-asr-mlt-nano")
    assert (len(model.capabilities.languages), len(LANGUAGES)) == (3, 31)


@pytest.mark.parametrize("name", ["phrase", "numbers", "mandarin"])
def test_token_times_are_funasrs(reference, model, monkeypatch, name):
    """The two vocabularies cut the text differently, so times are compared wherever both have an edge."""
    text, tokens = SENTENCES[name], model.tokenise(SENTENCES[name])
    monkeypatch.setattr(reference.tokenizer, "batch_decode", lambda *_, **__: [text])
    stamps = reference.transcribe([sample(name)], max_tokens=1)[0]["timestamps"]
    tiktoken = reference.model.ctc_tokenizer.encoding
    expected = by_byte(
        tiktoken.decode_tokens_bytes(tiktoken.encode(text)), [(s["start_time"], s["end_time"]) for s in stamps]
    )
    with torch.inference_mode():
        times = model.time_tokens(encode(model, sample(name)), tokens)
    found = by_byte(model.all_token_bytes(tokens), times)

    shared = found.keys() & expected.keys()
    assert len(shared) >= 14
    assert {edge: found[edge] for edge in shared} == pytest.approx({edge: expected[edge] for edge in shared})
    assert list(found.values()) == sorted(found.values())


def by_byte(spellings, times):
    edges, position = {}, 0
    for spelling, (start, end) in zip(spellings, times, strict=True):
        edges["start", position] = start
        position += len(spelling)
        edges["end", position] = end
    return edges


@torch.inference_mode()
def test_pauses_and_broken_characters_take_no_time(model):
    output = encode(model, sample("phrase"))
    before, after = model.tokenise("close"), model.tokenise(" the window")
    noise = [*model.tokenise("/sil\n"), model.tokenise("🙂")[0]]
    clean, noisy = model.time_tokens(output, before + after), model.time_tokens(output, before + noise + after)
    assert noisy[: len(before)] + noisy[-len(after) :] == clean
    assert all(start == end for start, end in noisy[len(before) : -len(after)])


@torch.inference_mode()
def test_text_that_does_not_fit_its_clip_gets_no_times(model):
    output = encode(model, sample("word"))
    assert model.time_tokens(output, model.tokenise(SENTENCES["garden"])) is None
    assert model.time_tokens(output, model.tokenise("/sil")) is None


def test_there_are_no_word_times_without_the_ctc_vocabulary(copy, caplog):
    (copy / "multilingual.tiktoken").unlink()
    config = copy / "config.yaml"  # which also names the file where it was trained
    config.write_text(config.read_text().replace("multilingual.tiktoken", "gone.tiktoken"))
    with load(copy) as loaded:
        assert not loaded.model.capabilities.word_times
    assert "multilingual.tiktoken" in caplog.text


def test_a_release_without_ctc_tensors_loads_in_bfloat16(reference, model, copy):
    tensors = reference.model.state_dict()
    kept = {f"module.{name}": tensor.bfloat16() for name, tensor in tensors.items() if not name.startswith("ctc")}
    torch.save(kept, copy / "model.pt")
    with load(copy) as loaded:
        assert not loaded.model.capabilities.word_times
        found = encode(loaded.model, sample("word"))
    exact = encode(model, sample("word"))[:, : found.shape[1]]
    assert 0 < (found - exact).norm() / exact.norm() < 0.05


@pytest.mark.parametrize(
    ("section", "change", "named"),
    [
        ("frontend_conf", {"cmvn_file": "am.mvn"}, "cmvn_file"),
        ("audio_adaptor_conf", {"downsample_rate": 2}, "downsample_rate"),
        ("audio_encoder_conf", {"tp_blocks": 3}, "no tensor audio_encoder.tp_encoders.2"),
        ("audio_encoder_conf", {"kernel_size": 9}, r"fsmn_block.weight .* shape \(32, 1, 11\)"),
    ],
)
def test_what_does_not_fit_is_named(copy, section, change, named):
    config = yaml.safe_load((copy / "config.yaml").read_text())
    config[section] |= change
    (copy / "config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(ModelError, match=named), load(copy):
        pass


@pytest.mark.parametrize("name", ["config.yaml", "model.pt", "multilingual.tiktoken", "Qwen3-0.6B/config.json"])
def test_a_damaged_file_is_named(copy, name):
    (copy / name).write_text("{damaged")
    with pytest.raises(ModelError, match=name), load(copy):
        pass


def test_the_published_size_has_the_published_number_of_parameters(tmp_path):
    with torch.device("meta"):
        reference = Reference(tmp_path, PUBLISHED, PUBLISHED_QWEN)
    sizes = parameters_read(reference.save())
    found = [total(sizes, part) for part in ("audio_encoder.", "audio_adaptor.", "llm.")]
    assert found == [221_136_992, 12_604_928, 596_049_920]
