"""Redacting saved transcripts, for `transcribe render`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import asr
from asr.utils import NAME_CLASSIFIER
from serving.cli.shared import open_transcriber


@contextmanager
def redacting(options: asr.Options) -> Iterator[Callable[[asr.Transcript], asr.Transcript]]:
    """Yield what the options do to a transcript. The classifier is the only model, and loads only if it is needed."""
    with open_transcriber(NAME_CLASSIFIER, None) if options.redacts_entities else nullcontext() as transcriber:
        yield partial(asr.redact, options=options, transcriber=transcriber) if options.redacts else lambda each: each
