"""The CPU kernels against the plain reference, for this processor's best instruction set and for plain AVX2.

With TRANSCRIBE_CPU_TARGET set, that target alone is tested.
"""

import os

import pytest
import torch

from asr.kernels.cpu.target import TARGET_VARIABLE, host_targets, targets_for
from asr.kernels.masks import PAST_ALL_TOKENS, TokenMask
from asr.kernels.pages import BlockTable, KVShape, span_tensor, spans_of
from asr.kernels.reference import Kernels, Matrix, Norm
from asr.loading.load import open_kernels

REFERENCE = Kernels()
NAMES = [target.name for target in host_targets()]
TESTED = list(dict.fromkeys([NAMES[0], *{"avx2"} & {*NAMES}, "portable"]))
if TARGET_VARIABLE in os.environ:
    TESTED = [os.environ[TARGET_VARIABLE]]
INT8 = [name for name in TESTED if name != "portable"]


@pytest.fixture
def kernels(request, monkeypatch):
    target, int8 = request.param
    monkeypatch.setenv(TARGET_VARIABLE, target)
    torch.manual_seed(0)
    opened = open_kernels(int8, threads=2)
    assert opened.name.endswith(target), "the kernels failed their check, and the reference stands in for them"
    yield opened
    opened.close()


def on(*backends):
    return pytest.mark.parametrize("kernels", backends, indirect=True, ids=str)


on_int8 = on(*((name, True) for name in INT8))
on_all = on(*((name, True) for name in INT8), *((name, False) for name in TESTED))


def relative_error(actual, expected):
    return float(((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


@on_all
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 64, 64), (5, 100, 77), (50, 512, 1000), (203, 240, 130)])
@pytest.mark.parametrize("activation", [None, "gelu", "silu", "relu"])
def test_linear(kernels, rows, inputs, outputs, activation):
    x, weight, bias = torch.randn(rows, inputs) + 1, torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs)
    extras = (
        (Norm(torch.rand(inputs) + 0.5, torch.randn(inputs), 1e-5), activation, torch.randn(rows, outputs))
        if activation
        else ()
    )
    actual = kernels.linear(x, Matrix(*kernels.pack(weight, bias), outputs), *extras)
    expected = REFERENCE.linear(x, Matrix(weight, bias, outputs), *extras)
    assert relative_error(actual, expected) < (0.025 if kernels.quantised else 1e-5)


@on_int8
def test_a_row_is_bit_identical_alone_and_batched(kernels):
    x = torch.randn(57, 384) * torch.logspace(-3, 3, 57)[:, None]
    x[5] = 0
    matrix = Matrix(*kernels.pack(torch.randn(200, 384), torch.randn(200)), 200)
    batched = kernels.linear(x, matrix, activation="gelu")
    assert batched.isfinite().all()
    for size in (1, 2, 3, 4, 5, 11, 14):  # between them they take every loop of the product
        assert torch.equal(
            torch.cat([kernels.linear(part, matrix, activation="gelu") for part in x.split(size)]), batched
        )


@on(*((name, False) for name in TESTED if name.startswith("avx")))
def test_a_float_product_is_bit_identical_alone_and_batched(kernels):
    x, matrix = torch.randn(200, 700)[:, :300], Matrix(*kernels.pack(torch.randn(70, 300), torch.randn(70)), 70)
    batched = kernels.linear(x, matrix)
    for size in (1, 5, 7):
        assert torch.equal(torch.cat([kernels.linear(part, matrix) for part in x.split(size)]), batched)


@on(("portable", False))
def test_a_target_without_avx2_keeps_the_products_of_torch(kernels):
    x, weight, bias = torch.randn(9, 300), torch.randn(70, 300), torch.randn(70)
    actual = kernels.linear(x, Matrix(*kernels.pack(weight, bias), 70))
    assert torch.equal(actual, REFERENCE.linear(x, Matrix(weight, bias, 70)))


@on_int8
def test_the_largest_products_do_not_saturate(kernels):
    out = kernels.linear(torch.ones(1, 5120), Matrix(*kernels.pack(torch.ones(16, 5120), torch.zeros(16)), 16))
    assert out[0].tolist() == pytest.approx([5120] * 16, rel=1e-4)


@on_int8
def test_no_choice_of_inputs_overflows_a_sum(kernels):
    """Each row of inputs is at its largest just where one output's weights have one sign."""
    weight = torch.cat([torch.randn(100, 96), torch.rand(100, 96) / 8 + 1, torch.randn(100, 96).sign()])
    x = torch.cat([weight > 0, weight < 0]).float()
    out = kernels.linear(x, Matrix(*kernels.pack(weight, torch.zeros(300)), 300))
    assert (out - x @ weight.T).abs().max() < 1  # one overflow would be some 16


@on_int8
def test_a_least_value_halfway_between_two_bytes_does_not_wrap_round(kernels):
    least = -(torch.arange(4000) % 255 + 0.5)
    x = torch.stack([least, least + 255], dim=1) * (torch.rand(4000, 1) + 0.5)
    out = kernels.linear(x, Matrix(*kernels.pack(torch.eye(2), torch.zeros(2)), 2))
    assert relative_error(out, x) < 0.01


def written(kernels, layout_name, keys, values):
    """Scattered pages, whose unwritten rows hold rubbish."""
    layout = getattr(kernels, layout_name)(KVShape(2, *keys.shape[1:]))
    count = layout.pages_for(len(keys))
    pages = (
        torch.full((2 * count, layout.size_bytes), 255, dtype=torch.uint8).view(layout.dtype).view(-1, *layout.shape)
    )
    order = list(range(2 * count - 1, 0, -2))
    kernels.write(pages[:, 1], span_tensor(spans_of(order, layout.rows, 0, len(keys))), keys, values)
    return pages[:, 1], lambda start, stop: spans_of(order, layout.rows, start, stop)


@on_all
@pytest.mark.parametrize(("heads", "kv_heads", "head_dim"), [(3, 3, 64), (4, 2, 128), (2, 1, 24), (2, 2, 160)])
@pytest.mark.parametrize("layout_name", ["self_layout", "cross_layout"])
def test_attention_over_ragged_and_shared_pages(kernels, layout_name, heads, kv_heads, head_dim):
    keys, values = torch.randn(301, 2, kv_heads, head_dim).unbind(1)
    keys += 4  # real keys share a large offset
    queries, results = torch.randn(59, heads, head_dim), []
    for backend in (kernels, REFERENCE):
        pages, spans = written(backend, layout_name, keys, values)
        groups = [(1, spans(0, 1)), (5, spans(0, 37) + spans(200, 301)), (50, spans(70, 299)), (3, spans(129, 140))]
        tables = [BlockTable.of(each, causal=layout_name == "self_layout") for each in (groups, groups[:2])]
        results.append(
            torch.cat([backend.attend(queries, pages, tables[0]), backend.attend(queries[:6], pages, tables[1])])
        )
    limit = 1e-4 if not kernels.quantised else 0.005 if layout_name == "self_layout" else 0.05
    assert relative_error(*results) < limit


@on_int8
@pytest.mark.parametrize("run", [1, 2, 4, 16])
def test_no_pattern_of_keys_or_values_overflows_a_sum(kernels, run):
    def stripes(*shape):  # along the last axis, in every phase
        return (torch.arange(shape[-1]) + torch.randint(64, (*shape[:-1], 1))) // run % 2 * 2.0 - 1

    keys, values = stripes(140, 2, 64), stripes(2, 64, 140).permute(2, 0, 1).contiguous() * 2 + 1
    queries, results = torch.cat([keys[:20] / 8, torch.zeros(1, 2, 64)]), []
    for backend in (kernels, REFERENCE):
        pages, spans = written(backend, "cross_layout", keys, values)
        results.append(backend.attend(queries, pages, BlockTable.of([(21, spans(0, 140))])))
    assert relative_error(*results) < 0.04


@on_int8
def test_attention_is_bit_identical_alone_and_batched(kernels):
    pages, spans = written(kernels, "cross_layout", *torch.randn(200, 2, 2, 64).unbind(1))
    queries = torch.randn(55, 2, 64)
    together, apart = BlockTable.of([(55, spans(0, 200))]), BlockTable.of([(1, spans(0, 200))] * 55)
    assert torch.equal(kernels.attend(queries, pages, together), kernels.attend(queries, pages, apart))


def random_mask(vocab_size):
    starts, lengths = torch.randint(vocab_size, (5,)).tolist(), torch.randint(vocab_size // 5, (5,)).tolist()
    favoured, *forbidden = (range(start, start + length) for start, length in zip(starts, lengths, strict=True))
    return TokenMask(torch.randint(vocab_size, (vocab_size // 20,)), forbidden, favoured)


@on_all
@pytest.mark.parametrize(("vocab_size", "count"), [(40, 1), (1000, 17), (51865, 6)])
def test_masked_top_logprobs(kernels, vocab_size, count):
    logits, masks = torch.randn(24, vocab_size) * 3, [random_mask(vocab_size) for _ in range(24)]
    logits[0, -1] = 30
    expected = logits.clone()
    expected_values, expected_tokens = REFERENCE.top_logprobs(expected, masks, count)
    values, tokens = kernels.top_logprobs(logits, masks, count)
    torch.testing.assert_close(logits, expected)
    torch.testing.assert_close(values, expected_values)
    assert torch.equal(tokens[values.isfinite()], expected_tokens[values.isfinite()])
    only_favoured = [bool(row[: mask.favoured.start].isinf().all()) for row, mask in zip(logits, masks, strict=True)]
    assert set(only_favoured) == {False, True}


@on_all
def test_a_row_with_no_finite_choice_is_nan_and_its_neighbours_are_not(kernels):
    logits, nothing = torch.randn(4, 300), torch.zeros(0, dtype=torch.int64)
    logits[0, 77], logits[1, 299] = torch.nan, torch.inf
    masks = [TokenMask(nothing), TokenMask(nothing), TokenMask(nothing, [range(PAST_ALL_TOKENS)]), TokenMask(nothing)]
    assert kernels.top_logprobs(logits, masks, 2)[0][:, 0].isnan().tolist() == [True, True, True, False]


@on_all
def test_keys_read_back(kernels):
    keys, values = torch.randn(150, 2, 3, 40).unbind(1)
    pages, spans = written(kernels, "cross_layout", keys, values)
    assert relative_error(kernels.read_keys(pages, span_tensor(spans(5, 150)), 2, 40), keys[5:, 2]) < 0.02


AVX2 = {"avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}


@pytest.mark.parametrize(
    ("features", "name"),
    [
        (AVX512 | {"avx512vnni", "avxvnni", "amx-int8"}, "avx512-vnni"),
        (AVX512, "avx512"),
        (AVX2 | {"avxvnni"}, "avx-vnni"),
        (AVX2, "avx2"),
        ({"sse4.2", "avx"}, "portable"),
        ({"neon", "lse", "dotprod", "i8mm"}, "neon-matrix"),
        ({"neon", "lse", "dotprod"}, "neon-dotprod"),
        ({"neon"}, "neon"),
    ],
)
def test_the_best_target_is_chosen(features, name):
    assert targets_for(features)[0].name == name


@pytest.mark.parametrize("core", ["apple-m2", "oryon-1"])
def test_cores_with_a_slow_matrix_instruction_get_the_dot_product(core):
    assert targets_for({"neon", "lse", "dotprod", "i8mm"}, core)[0].name == "neon-i8mm"


def test_a_processor_without_int8_gets_float_and_one_line(monkeypatch, caplog):
    monkeypatch.setenv(TARGET_VARIABLE, "portable")
    assert open_kernels(int8=True, threads=1).name == "float32-portable"
    assert [record.levelname for record in caplog.records if "using float32" in record.message] == ["WARNING"]
