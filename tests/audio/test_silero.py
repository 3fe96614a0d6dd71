"""Our graph of Silero's network against the published one. Run as a module, this writes the graph's binary form."""

import numpy as np
import onnx
import onnxruntime
import pytest

from asr.audio.silero import GRAPH_PATH, STATE_SIZE, published_file, run_network
from tests.recordings import speech


def graph_from_text():
    return onnx.parser.parse_model(GRAPH_PATH.with_suffix(".onnxtxt").read_text(encoding="utf-8"))


def test_the_binary_graph_is_the_written_one():
    assert onnx.load(GRAPH_PATH, load_external_data=False) == graph_from_text()


@pytest.mark.parametrize("frames", [1, 125])
def test_probabilities_and_states_are_those_of_the_published_graph(frames):
    published = onnxruntime.InferenceSession(published_file("silero_vad_16k_sequence.onnx"))
    rows = np.lib.stride_tricks.sliding_window_view(speech("garden", "train"), 576)[::512].astype(np.float32)
    ours = theirs = [None, *np.zeros((2, 1, 1, STATE_SIZE), np.float32)]
    heard = []
    for first in range(0, len(rows), frames):
        ours = run_network(rows[first : first + frames], *ours[1:])
        theirs = published.run(None, {"input": rows[first : first + frames], "h": theirs[1], "c": theirs[2]})
        for own, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(own, expected, atol=1e-4, rtol=1e-4)
        heard += [*ours[0]]
    assert min(heard) < 0.1 and max(heard) > 0.9


if __name__ == "__main__":
    GRAPH_PATH.write_bytes(graph_from_text().SerializeToString())
