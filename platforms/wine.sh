#!/usr/bin/env bash
# Runs Sayso as a Windows program under Wine: Windows's Python, and the Windows wheels of constraints.txt.
#
# Usage, as root on x86-64 Debian with micromamba on PATH: platforms/wine.sh [ARGUMENTS FOR python.exe]
# With no arguments it runs platforms/smoke.py and the tests in tests/platforms.
# About 4 GB are kept for the next run, in $WINE_FOLDER or ~/.cache/sayso-wine.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=${WINE_FOLDER:-$HOME/.cache/sayso-wine}
root=$folder/debian
shared=$root/sayso # what Wine sees as Z:\sayso
tools=$folder/tools/bin

[ "$(id -u)" = 0 ] || { echo "This needs root, for debootstrap and chroot" >&2; exit 2; }
command -v micromamba >/dev/null || { echo "This needs micromamba, to fetch Python for Windows" >&2; exit 2; }

once() {
    [ -e "$folder/$1.done" ] || { echo "== $1"; "$1"; touch "$folder/$1.done"; }
}

# The mounts are private to the command, so none is left behind.
in_debian() {
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'for name in dev proc sys; do mount --rbind /$name "$0/$name"; done; exec chroot "$0" "$@"' \
        "$root" env "$@"
}

# Debian's Wine aborts if TMPDIR is set, and lacks a call with which torch's OpenMP would place its threads.
wine() {
    in_debian --chdir /sayso/source --unset TMPDIR --unset PYTHONPATH HOME=/root LANG=C.UTF-8 XDG_RUNTIME_DIR=/tmp \
        WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winedbg.exe=d' KMP_AFFINITY=disabled \
        TRANSCRIBE_CACHE_DIR= HF_HUB_OFFLINE=1 HF_HUB_CACHE=Z:/sayso/hub /usr/bin/wine "$@"
}

install_tools() {
    if ! { command -v debootstrap && python3 -c 'import ensurepip'; } >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq debootstrap python3-venv >/dev/null
    fi
    python3 -m venv "$folder/tools"
    "$tools/pip" install --quiet --constraint constraints.txt huggingface-hub uv
}

# Debian 13 has Wine 10, so it gets a folder of its own whatever this machine runs.
install_wine() {
    rm -rf --one-file-system "$root"
    debootstrap --variant=minbase trixie "$root" >"$folder/debootstrap.log"
    in_debian DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends wine wine64 >/dev/null
}

install_python() {
    mkdir -p "$shared/source"
    CONDA_OVERRIDE_WIN=10 micromamba create --yes --quiet --platform win-64 --prefix "$shared/python" \
        --override-channels --channel conda-forge python=3.11
    wine wineboot --init
    # Wine's own C runtime lacks crealf, which NumPy calls. Microsoft's comes with this Python.
    cp --remove-destination "$shared/python/ucrtbase.dll" "$root/root/.wine/drive_c/windows/system32/"
    wine /sayso/python/python.exe -m venv Z:/sayso/venv
}

download_model() {
    "$tools/hf" download openai/whisper-tiny --cache-dir "$shared/hub" --quiet \
        --include '*.json' --include '*.txt' --include '*.safetensors' >/dev/null
}

install_sayso() {
    "$tools/uv" pip install --quiet --python "$tools/python" --target "$shared/venv/Lib/site-packages" \
        --python-platform x86_64-pc-windows-msvc --python-version 3.11 --only-binary :all: \
        --constraint constraints.txt --requirement pyproject.toml pytest soundfile
    rm -rf "$shared/source" "$shared/wheel"
    mkdir "$shared/source"
    cp -r platforms samples tests pyproject.toml "$shared/source"
    "$tools/uv" build --quiet --wheel --python "$tools/python" --out-dir "$shared/wheel"
    # Windows's own pip makes transcribe.exe.
    wine /sayso/venv/Scripts/python.exe -m pip install --quiet --no-index --no-deps --force-reinstall --no-compile \
        "Z:/sayso/wheel/$(basename "$shared"/wheel/*.whl)"
}

mkdir -p "$folder"
once install_tools
once install_wine
once install_python
once download_model
install_sayso

wine --version
if [ $# -gt 0 ]; then
    wine /sayso/venv/Scripts/python.exe "$@"
else
    wine /sayso/venv/Scripts/python.exe platforms/smoke.py
    wine /sayso/venv/Scripts/python.exe -m pytest -q tests/platforms tests/kernels/test_check.py
fi
