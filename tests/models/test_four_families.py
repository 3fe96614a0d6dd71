"""One server with a model of each family.

Only Whisper has real weights. The others' random ones suit the purpose: anything that leaked from one request into
another would change what they write.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

from asr import Transcriber
from tests.models.cohere import checkpoints as cohere
from tests.models.cohere2 import checkpoints as cohere2
from tests.models.firered import checkpoints as firered
from tests.models.firered_llm import reference as firered_llm
from tests.models.funasr import reference as funasr
from tests.models.qwen3_asr import checkpoints as qwen3_asr
from tests.oracles import SAMPLES
from tests.servers import Server

FILES = [SAMPLES / f"{name}.flac" for name in ("phrase", "numbers", "garden")]
OPTIONS = {"language": "en", "max_tokens": 16, "logprob_threshold": -1000}  # random text is not to be retried


def tiny_checkpoints(folder):
    cohere_oracle = cohere.random_oracle()
    cohere_oracle.proj_out.bias.data[: cohere.PIECES.index("▁")] -= 20  # single bytes would make no words
    second_oracle = cohere2.random_oracle()
    second_oracle.proj_out.weight[: cohere.PIECES.index("▁")] *= 0.1
    """`folder` makes a new folder from a name."""
    return {
        "whisper": "tiny",
        "cohere": cohere.save_as_published(cohere_oracle, folder("cohere")),
        "cohere-2": cohere2.save(second_oracle, folder("cohere-2")),
        "firered": firered.save(firered.random_oracle("v2"), folder("firered")),
        "firered-llm": firered_llm.Reference(folder("firered-llm")).redraw(seed=0).save(),
        "funasr": funasr.Reference(folder("funasr"), ctc=True).redraw(seed=1).save(),
        "qwen3-asr": qwen3_asr.save_as_makers(qwen3_asr.random_oracle(), folder("qwen3-asr")),
    }


def answers_alone(source):
    with Transcriber(source, threads=1, detector="none") as transcriber:
        return [transcriber.transcribe(file, **OPTIONS).text for file in FILES]


def test_interleaved_requests_are_answered_as_each_model_does_alone(tmp_path_factory):
    models = tiny_checkpoints(tmp_path_factory.mktemp)
    alone = {name: answers_alone(source) for name, source in models.items()}
    assert all(len(set(texts)) > 1 for texts in alone.values()), alone

    flags = [part for name, source in models.items() for part in ("--model", f"{name}={source}")]
    orders = list(itertools.product(range(len(FILES)), models)) * 2
    with Server(*flags, "--detector", "none", "--threads", 1, "--max-active", len(orders)) as server:

        def ask(index, name):
            fields = OPTIONS | {"model": name}
            reply = server.http.post("/v1/audio/transcriptions", files={"file": FILES[index].read_bytes()}, data=fields)
            return reply.raise_for_status().json()["text"]

        with ThreadPoolExecutor(len(orders)) as clients:
            together = list(clients.map(ask, *zip(*orders, strict=True)))
    assert together == [alone[name][index] for index, name in orders]
