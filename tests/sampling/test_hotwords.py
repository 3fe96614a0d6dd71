"""The searches with hotwords, on models whose probabilities are written down here, and in the engine."""

import itertools
import math

import pytest
import torch

from asr.engine.engine import Engine
from asr.kernels.reference import Kernels
from asr.models.firered.decoder import FireRedBeams
from asr.models.rules import PlainRules, TransformersBeams
from asr.models.whisper.rules import WhisperBeams
from asr.sampling.hotword_search import HotwordSearch, offer_tokens
from asr.sampling.hotword_transducer import HotwordWalks
from asr.sampling.hotwords import Hotwords, Match, Phrases, TokenIndex
from asr.sampling.params import Hypothesis, SamplingParams
from asr.sampling.sampler import Sampler
from asr.sampling.transducer import Choice, GreedyTransducerSearch
from asr.sampling.transfers import read_tokens
from tests import toy

PIECES = ["", " we", " met", " Sh", " sh", "ep", "epp", "herd", "ard", "s", " today", ".", " New", " York", "北", "京"]
END = BLANK = 0
INDEX = TokenIndex([piece.encode() for piece in PIECES])
UNLIKELY = -30.0
SEARCHES = {
    "greedy": {},
    "whisper beams": {"beam_size": 3},
    "transformers beams": {"beam_size": 3, "beam_policy": TransformersBeams(1.0)},
    "firered beams": {"beam_size": 3, "beam_policy": FireRedBeams(0.6)},
    "draws": {"temperature": 0.01, "best_of": 2, "seed": 0},
    "penalties": {"repetition_penalty": 1.01},
}


def hotwords(*phrases, full_bonus=7.0, index=INDEX):
    return Hotwords([Phrases(phrases, index)], len(phrases), index, full_bonus)


def logprobs_of(chances):
    return torch.tensor([math.log(chances[piece]) if piece in chances else UNLIKELY for piece in PIECES]).log_softmax(0)


def text_of(tokens):
    return "".join(PIECES[token] for token in tokens)


def decode(texts, listed, device="cpu", **settings):
    """`texts` has the chance of everything that the model may write, with a | between tokens."""
    paths = {(*map(PIECES.index, text.split("|")), END): chance for text, chance in texts.items()}

    def next_logprobs(tokens):
        chances = {}
        for path, chance in paths.items():
            if path[: len(tokens)] == tokens:
                chances[PIECES[path[len(tokens)]]] = chances.get(PIECES[path[len(tokens)]], 0) + chance
        return logprobs_of(chances or {"": 1})

    defaults = {"rules": PlainRules(END, len(PIECES), ()), "beam_policy": WhisperBeams(), "max_tokens": 12}
    search = HotwordSearch.start(SamplingParams(**defaults | settings, hotword_bias=listed))
    sampler = Sampler(search.params.max_sequences, len(PIECES), Kernels())
    while search.live:
        assert len(search.live) <= search.params.max_sequences
        logprobs = torch.stack([next_logprobs(each.tokens) for each in search.live])
        assert not sampler.step(logprobs.to(device), [search])
    return search.best()


@pytest.mark.parametrize("settings", SEARCHES.values(), ids=SEARCHES)
class TestDecoder:
    def test_a_listed_phrase_wins_and_keeps_the_models_own_scores(self, settings):
        texts = {" we| met| Sh|ep|herd| today": 0.99, " we| met| Sh|epp|ard| today": 0.01}
        best = decode(texts, hotwords("Sheppard"), **settings)
        assert text_of(best.tokens) == " we met Sheppard today"
        assert best.score == pytest.approx(math.log(0.01), abs=0.1) == sum(best.logprobs)

    def test_a_phrase_at_the_end_may_outlast_the_models_own_text(self, settings):
        best = decode({" we": 0.9, " we| sh|epp|ard|s": 0.1}, hotwords("Sheppards"), **settings)
        assert text_of(best.tokens) == " we sheppards" and best.ended

    @pytest.mark.parametrize(
        ("other", "chance"),
        [(" we| met| Sh|epp|ard", 1e-5), (" we| met| Sh|epp|ard|s", 0.05), (" we| met| Sh|epp|herd", 0.05)],
        ids=["too unlikely", "only part of a word", "only begun"],
    )
    def test_a_phrase_that_was_not_said_leaves_no_trace(self, settings, other, chance):
        best = decode({" we| met| today|.": 1 - chance, other: chance}, hotwords("Sheppard"), **settings)
        assert text_of(best.tokens) == " we met today."


UNSPOKEN = [f"name{number}" for number in range(1000)]


def test_in_a_long_list_a_phrase_must_be_likelier():
    def written(chance, *others):
        texts = {" Sh|ep|herd| today": 1 - chance, " Sh|epp|ard| today": chance / 5, " Sh|epp|herd": chance * 4 / 5}
        return text_of(decode(texts, hotwords("Sheppard", *others)).tokens)

    assert written(0.01) == written(0.05, *UNSPOKEN) == " Sheppard today"
    assert written(0.01, *UNSPOKEN) == " Shepherd today"


def test_in_a_long_list_an_ordinary_word_earns_less_than_a_name():
    assert earned(hotwords("today"), " today") == earned(hotwords("herds"), "herd|s")
    long = hotwords("today", "herds", *UNSPOKEN)
    assert 0 < earned(long, " today") < earned(long, "herd|s") / 2


def test_words_that_only_begin_like_phrases_do_not_crowd_out_the_best_beam():
    texts = {" we| met|.": 0.4, " Sh|ep|s": 0.2, " Sh|epp|s": 0.2, " New| met|.": 0.2}
    assert text_of(decode(texts, hotwords("Sheppard", "Newton"), beam_size=2).tokens) == " we met."


def test_a_long_list_counts_for_less_where_the_model_is_unsure():
    def written(*openings):
        endings = {" Sh|ep|herd": 0.994, " Sh|epp|ard": 0.006}
        share = 1 / len(openings)
        texts = {f"{each}|{ending}": chance * share for each in openings for ending, chance in endings.items()}
        return text_of(decode(texts, hotwords("Sheppard", *UNSPOKEN)).tokens).split()[-1]

    assert written(" we| met") == "Sheppard"
    assert (
        written(*map("|".join, itertools.product([" we", " met", " today", " New", " York"], repeat=4))) == "Shepherd"
    )


@pytest.mark.parametrize(("score", "wins"), [(-2.5, False), (-1.5, True)])
def test_a_phrase_outranks_a_beam_by_its_bonus_and_not_by_its_many_tokens(score, wins):
    rules = PlainRules(END, len(PIECES), ())
    settings = {"beam_policy": WhisperBeams(), "max_tokens": 12, "beam_size": 2, "hotword_bias": hotwords("shepard")}
    search = HotwordSearch(SamplingParams(rules=rules, **settings))
    own = Hypothesis((1, 2), (-1.0, -1.0), -2.0)
    listed = Hypothesis((1, 4, 5, 8), (-2.0,) * 4, score, match=Match(earned=6, bonus=6))
    search.finished = [own, listed]
    assert search.best().tokens == (listed if wins else own).tokens


@pytest.mark.parametrize("seed", range(4))
def test_failed_trials_leave_the_draws_alone(seed):
    words = map("|".join, itertools.product([" we", " met", " today", " Sh|ep"], repeat=4))
    texts = dict.fromkeys(words, 1 / 256)
    drawn = [decode(texts, hotwords(phrase), temperature=1, seed=seed).tokens for phrase in ("Shepherd", "北京")]
    assert drawn[0] == drawn[1]


def test_a_phrase_may_begin_in_the_opening():
    opening = Hypothesis((PIECES.index(" New"),), (0.0,))
    best = decode({" New| met": 0.9, " New| York": 0.1}, hotwords("New York"), opening=opening)
    assert text_of(best.tokens) == " New York" and best.score == pytest.approx(math.log(0.1))


def test_a_phrase_needs_no_spaces_in_chinese():
    assert text_of(decode({"北|北|北": 0.9, "北|北|京|北": 0.1}, hotwords("北京")).tokens) == "北北京北"


def earned(listed, text):
    match = Match()
    for piece in text.split("|"):
        match = listed.follow(match, PIECES.index(piece))
    return listed.finish(match).bonus


def test_what_a_text_earns():
    listed = hotwords("new york", "New York today", "herd", full_bonus=8)
    assert earned(listed, " New| York") == earned(listed, " New|| York|.") == 8  # a timestamp may come between
    assert earned(listed, " New| York| today") == 8  # the phrase within it does not count too
    assert earned(listed, " New| New| York| met| New| York") == 16
    assert earned(listed, " New| met") == earned(listed, " Sh|ep|herd") == earned(listed, "herd|s") == 0
    assert 0 < earned(listed, "herd") < 8


def transduce(rows, listed, merges_repeats):
    """`rows` has the chances of the tokens at each row."""
    logprobs = torch.stack([logprobs_of(chances) for chances in rows])
    choices = [Choice(int(row.argmax()), float(row.max()), 1, float(row[BLANK])) for row in logprobs]
    walks = HotwordWalks(GreedyTransducerSearch(BLANK, len(rows), 99, 10, merges_repeats), listed)
    while due := walks.due():
        offers = [offer_tokens(listed, walk.match, logprobs[walk.row : walk.row + 3]) for walk in due]
        walks.advance(due, [choices[walk.row : walk.row + 3] for walk in due], read_tokens(offers))
    return walks.settled[0].hypothesis(row_seconds=1)


@pytest.mark.parametrize("merges_repeats", [False, True])
@pytest.mark.parametrize("ending", [[], [{"": 1}, {" today": 1}]])
def test_a_transducer_takes_a_whole_phrase_or_none_of_it(merges_repeats, ending):
    rows = [{" Sh": 1}, {"ep": 0.9, "epp": 0.1}, *[{"": 1}] * 4, {"herd": 0.9, "ard": 0.1}, *ending]
    after = " today" * bool(ending)
    best = transduce(rows, hotwords("Sheppard"), merges_repeats)
    assert text_of(best.tokens) == f" Sheppard{after}"
    assert best.score == pytest.approx(math.log(0.01), abs=1e-4)
    assert [start for start, _ in best.times[:3]] == [0, 1, 6]
    assert text_of(transduce(rows, hotwords("Sheppards"), merges_repeats).tokens) == f" Shepherd{after}"


def test_ctc_does_not_count_a_repeat_as_a_phrases_next_token():
    rows = [{" Sh": 1}, {" Sh": 1}, {"ep": 0.9, "epp": 0.1}, {"epp": 0.6, "ep": 0.4}, {"ard": 1}]
    assert text_of(transduce(rows, hotwords("Sheppard"), merges_repeats=True).tokens) == " Sheppard"


@pytest.mark.parametrize("beam_size", [1, 3])
def test_in_the_engine_trials_read_their_own_pages_and_leave_their_batch_mates_alone(beam_size):
    model = toy.Toy(cross=True)
    clip, rules = toy.clip(model, 30), toy.ToyRules(shortest=30)
    index = TokenIndex([model.token_bytes(token) for token in range(toy.VOCABULARY)])
    listed = hotwords(*(f"{token} {token + 1}" for token in range(toy.TEXT_TOKENS - 1)), full_bonus=30, index=index)
    plain, biased, alone = (
        toy.generate(clip, rules=rules, beam_size=beam_size, hotword_bias=bias) for bias in (None, listed, None)
    )
    engine = Engine({model: model.kernels}, 10**7)
    plain_tokens, tokens = toy.run(engine, [plain, biased])
    assert [plain_tokens] == toy.run(engine, [alone]) and tokens != plain_tokens
    expected = [
        float(toy.plain_logits(clip, tokens[:count])[: toy.END].log_softmax(0)[token])
        for count, token in enumerate(tokens)
    ]
    hypothesis = biased.future.result().hypothesis
    assert hypothesis.logprobs == pytest.approx(expected, abs=1e-3)
    assert hypothesis.score == pytest.approx(sum(expected), abs=1e-2)
