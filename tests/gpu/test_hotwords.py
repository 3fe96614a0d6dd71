from tests.sampling.test_hotwords import decode, hotwords, text_of


def test_trials_take_their_tokens_from_the_card(gpu):
    best = decode({" Sh|ep|herd| today": 0.9, " Sh|epp|ard| today": 0.1}, hotwords("Sheppard"), device="cuda")
    assert text_of(best.tokens) == " Sheppard today"
