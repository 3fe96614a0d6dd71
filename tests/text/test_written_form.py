from unittest.mock import Mock

import pytest

from asr import Options
from asr.pipeline.segments import Draft
from asr.pipeline.words import Token, TokenWord
from asr.pipeline.written_form import in_written_form
from asr.text.figures import in_figures
from asr.text.fillers import without_fillers
from asr.text.words import split_text


def figures(text, language):
    words = list(split_text(text))
    for first, stop, written in reversed(list(in_figures(words, language))):
        words[first:stop] = [written]
    return "".join(words)


@pytest.mark.parametrize(
    ("language", "said", "written"),
    [
        ("en", "It cost nine hundred and fifty dollars.", "It cost $950."),
        ("en", "In fourteen sixty two, nineteen oh five and twenty twenty-one", "In 1462, 1905 and 2021"),
        ("en", "(a hundred and fifty men)", "(150 men)"),
        ("en", "up five percent to two point five million", "up 5% to 2.5 million"),
        ("en", "Twenty, thirty, three hundred thousand", "20, 30, 300,000"),
        ("en", "ten and twelve on the twenty-first", "10 and 12 on the 21st"),
        ("en", "ten dollars' worth, from ten to twenty", "$10 worth, from 10 to 20"),
        ("fr", "dix pour cent deux fois", "10 pour cent deux fois"),
        ("es", "el diez por ciento una vez", "el 10 por ciento una vez"),
        ("de", "dreißigtausend Leute und fünfzig Millionen", "30.000 Leute und 50 Millionen"),
        ("fr", "vingt et un pour cent", "21 pour cent"),
        ("es", "veinte por ciento, mil gracias", "20 por ciento, mil gracias"),
    ],
)
def test_numbers_are_written_in_figures(language, said, written):
    assert figures(said, language) == written


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", "One of the first two, oh no, a hundred times"),
        ("en", "at ten thirty call five five five"),
        ("en", "twenty million and five, or three million two hundred thousand"),
        ("en", "a thirty second clip of the nineteen sixties"),
        ("de", "ein Mann, achten Sie auf den zwölften"),
        ("fr", "un neuf, deux centièmes"),
        ("en", "tens of thousands, the twenty tens, one hundredth of a second"),
        ("en", "At one point two men came in"),
        ("en", "maybe fifteen twenty minutes, eighteen nineteen years old, at thirteen thirty"),
        ("en", "five or six hundred men, twenty to thirty thousand dollars, five dollars fifty"),
        ("en", "version one point two point three, one point twenty five"),
        ("en", "We saw Twenty One Pilots"),
        ("de", "Die Elf hat zwischen fünf und zwanzig Fans"),
        ("nl", "tussen twee en twintig"),
        ("da", "Ti stille, der er tyve i huset"),
        ("it", "tu sei cento volte meglio, i venti del Novecento"),
        ("pt", "dois milhões e trezentos mil"),
        ("pl", "dwadzieścia"),
    ],
)
def test_small_numbers_and_those_that_could_be_misread_stay_in_words(language, said):
    assert figures(said, language) == said


@pytest.mark.parametrize(
    ("language", "said", "written"),
    [
        ("en", " Um, we left.", " We left."),
        ("en", " So, um, it was, uh, fine, uh. Uh, um, yes", " So, it was fine. Yes"),
        ("en", " Um.", ""),
        ("de", " Er kam, äh, um acht.", " Er kam, um acht."),
        ("fr", " C'est euh bien", " C'est bien"),
    ],
)
def test_fillers_go_and_the_sentence_is_mended(language, said, written):
    assert "".join(without_fillers(list(split_text(said)), language)) == written


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("pt", " Tenho um carro."),
        ("pt", " Hã? Não ouvi."),
        ("en", " Uh huh. Uh oh. Mr. Um, please sit."),
        ("nl", " Hij is er."),
        ("en", ' Uh-huh, uh-oh, the UM campus, Dr. Um said "um".'),
    ],
)
def test_no_word_that_means_something_goes(language, said):
    assert "".join(without_fillers(list(split_text(said)), language)) == said


def test_a_number_that_a_pause_splits_does_not_become_two():
    attempt = Mock(language="en", **{"instruction.to_language": None, "clip.model.capabilities.writes_figures": False})

    def draft(text):
        words = [TokenWord(word, [Token(0, 0, word.encode(), 0.0)]) for word in split_text(text)]
        return Draft(attempt, Mock(), words, 0, 1, "parakeet")

    said = [" Twenty one of them paid forty", " Um,", " five dollars for twelve days."]
    written = in_written_form(Mock(options=Options()), list(map(draft, said)))
    texts = ["".join(word.text for word in each.words) for each in written]
    assert texts == [" 21 of them paid forty", " five dollars for 12 days."]
