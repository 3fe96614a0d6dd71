import subprocess
import sys

import pytest

from asr.contract.network import Decoder
from asr.loading.registry import FAMILIES, register
from tests import toy


def test_a_family_without_the_embedding_hook_fails_when_it_is_registered():
    class HooklessDecoder(Decoder):
        forward, logits = toy.ToyDecoder.forward, toy.ToyDecoder.logits

    class Hookless(toy.Toy):
        decoder_class = HooklessDecoder

    with pytest.raises(TypeError, match="Hookless: HooklessDecoder lacks embed_input_ids"):
        register(Hookless)
    assert Hookless not in FAMILIES


def test_models_load_on_a_machine_with_no_audio_or_server_library():
    script = "import sys, asr.loading.load, asr.loading.budget; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "asr.engine.engine" in modules and not {"av", "librosa", "pydantic", "fastapi", "transformers"} & {*modules}
