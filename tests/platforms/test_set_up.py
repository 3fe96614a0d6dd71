"""Which torch make.py installs: the real pip, with empty wheels from two indexes on loopback."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distributions
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.servers import ROOT

pytestmark = [pytest.mark.system, pytest.mark.skipif(sys.platform != "linux", reason="PyPI has CUDA only for Linux")]

LIGHT = {"project": "1", "torch": "2.0+cpu", "sympy": "1"}
WITH_CUDA = {"project": "1", "torch": "2.0", "sympy": "1", "nvidia_cublas": "1"}
BACKEND = """
import shutil
def build_wheel(folder, *settings, **more):
    shutil.copy("project/project-1-py3-none-any.whl", folder)
    return "project-1-py3-none-any.whl"
build_editable = build_wheel
"""


def publish(index, name, version, *requirements):
    (folder := index / name.replace("_", "-")).mkdir(parents=True, exist_ok=True)
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {each}" for each in requirements]
    tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    with ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for file, text in {"METADATA": "\n".join(fields), "WHEEL": tags, "RECORD": ""}.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", text)


@pytest.fixture
def indexes(tmp_path):
    """The address under which /pypi and /cpu are served."""
    publish(tmp_path / "pypi", "torch", "2.0", "sympy", "nvidia-cublas")
    publish(tmp_path / "pypi", "nvidia_cublas", "1")
    publish(tmp_path / "pypi", "sympy", "1")
    for version in ("1.0+cpu", "2.0+cpu", "3.0+cpu"):
        publish(tmp_path / "cpu", "torch", version, "sympy")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def make(tmp_path, monkeypatch, indexes):
    """make.py in a project that needs nothing but torch, on a machine with NVIDIA's tools and no card."""
    monkeypatch.chdir(tmp_path)
    publish(tmp_path, "project", "1", "torch")
    Path("backend.py").write_text(BACKEND)
    Path("pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]')
    Path("constraints.txt").write_text("torch==2.0\n")
    Path("nvidia-smi").symlink_to(shutil.which("false"))
    for name in [name for name in os.environ if name.upper().startswith("PIP_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"{indexes}/pypi")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    specification = importlib.util.spec_from_file_location("make", ROOT / "make.py")
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    module.TORCH_CPU_INDEX, module.INDEX_TIMEOUT_SECONDS = f"{indexes}/cpu", 3
    return module


def installed():
    found = distributions(path=list(map(str, Path(".venv").glob("lib/*/site-packages"))))
    return {each.name: each.version for each in found if each.name not in ("pip", "setuptools")}


def test_no_card_means_the_cpu_build_also_when_the_pin_moves(make, capfd):
    make.set_up()
    assert installed() == LIGHT and "no NVIDIA card" in capfd.readouterr().out
    Path("constraints.txt").write_text("torch==3.0\n")
    os.utime(".venv/installed", (0, 0))
    make.set_up()
    assert installed() == LIGHT | {"torch": "3.0+cpu"}


def test_a_card_means_the_cuda_build(make, capfd):
    Path("nvidia-smi").unlink()
    Path("nvidia-smi").symlink_to(shutil.which("true"))
    make.set_up()
    assert installed() == WITH_CUDA and "Found an NVIDIA card" in capfd.readouterr().out


def test_an_index_that_never_answers_does_not_stop_the_set_up(make, capfd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        make.TORCH_CPU_INDEX = f"http://127.0.0.1:{silent.getsockname()[1]}"
        make.set_up()
    assert installed() == WITH_CUDA and f"Cannot get it from {make.TORCH_CPU_INDEX}" in capfd.readouterr().out


def test_a_mirror_spares_the_question_to_pytorchs_index(make, indexes, monkeypatch, capfd):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{indexes}/cpu")
    make.TORCH_CPU_INDEX = f"{indexes}/unasked"
    make.set_up()
    assert installed() == LIGHT and "/unasked" not in capfd.readouterr().err


@pytest.mark.parametrize("own_torch", [None, "1.0+cpu"])
def test_installing_takes_the_cpu_build_unless_there_is_a_torch(make, monkeypatch, own_torch):
    subprocess.run([sys.executable, "-m", "venv", ".venv"], check=True)
    monkeypatch.setattr(sys, "executable", ".venv/bin/python")
    if own_torch:
        make.run("pip", "install", "--no-deps", f"cpu/torch/torch-{own_torch}-py3-none-any.whl")
    make.install()
    assert installed() == LIGHT | {"torch": own_torch or "2.0+cpu"}
