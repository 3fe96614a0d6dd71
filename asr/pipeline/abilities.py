"""Which of a request's options a model refuses, and which it ignores."""

from collections.abc import Iterator
from dataclasses import fields

from asr.contract.family import Capabilities
from asr.core.options import Options
from asr.sampling.params import SamplingParams

SHARED_WITH_PARAMS = {field.name for field in fields(SamplingParams)} & {field.name for field in fields(Options)}
_SEARCH_OPTIONS = sorted(SHARED_WITH_PARAMS - {"max_tokens", "seed"})
_GREEDY = Options(beam_size=1, repetition_penalty=1)


def refusals(options: Options, can: Capabilities) -> Iterator[tuple[str, str]]:
    """Yield each option that cannot be honoured, with the reason."""
    if not options.punctuation and can.punctuates and not can.punctuation_switch:
        yield "punctuation", "cannot turn punctuation off"
    if not options.itn and can.writes_figures and not can.itn_switch:
        yield "itn", "writes figures itself, and has no itn switch"
    if options.condition_on_previous_text and not can.context_tokens:
        yield "condition_on_previous_text", "cannot be shown earlier text, so condition_on_previous_text must be off"


def idle_search_options(options: Options, can: Capabilities) -> list[str]:
    """Return the options that were given for a search, if the model is always greedy."""
    given = [name for name in _SEARCH_OPTIONS if getattr(options, name) not in (None, getattr(_GREEDY, name))]
    return [] if can.searches else given


def idle_settings(options: Options, can: Capabilities, name: str) -> Iterator[str]:
    """Yield a message for each kind of setting that has no effect."""
    if not can.searches:
        if given := idle_search_options(options, can):
            yield f"the model {name} decodes greedily, and ignores {', '.join(given)}"
        return
    sampling = {
        "best_of": options.best_of > 1,
        "top_k": options.top_k > 0,
        "top_p": options.top_p < 1,
        "min_p": options.min_p > 0,
    }
    if not options.temperature and options.fallback_step is None and any(sampling.values()):
        names = ", ".join(option for option, is_set in sampling.items() if is_set)
        yield f"nothing is sampled at temperature 0 with no fallback, which leaves {names} unused"
    if options.patience != 1 and (options.beam_size or can.beam_size) == 1:
        yield "patience needs a beam_size above 1"
