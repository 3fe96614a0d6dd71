#!/bin/bash
# Runs Sayso as a 64-bit Arm machine would, under qemu, with Debian's Arm Python and PyPI's Arm wheels.
#
#     platforms/arm.sh [CHECK...]       all of them by default
#
#     neon-matrix, neon-i8mm,           A target's inner loops, its kernel tests, and Whisper tiny's words against this
#     neon-dotprod, neon                machine's. The kernels are cross-compiled, which is far quicker
#     compiler                          A real first start, in which Arm's Numba makes the same code as cross-compiling
#     macos                             The object file that a Mac would compile loads and computes rightly
#
# It needs Debian 12 on x86-64 with python3-venv, and installs qemu and LLVM if they are missing. Everything
# else, 6 GB, goes to build/arm, or ARM_DIR. Emulated timings say nothing about speed.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(realpath -m "${ARM_DIR:-build/arm}")
native_python=${NATIVE_PYTHON:-.venv/bin/python}
transcription=(--model tiny --dtype int8 samples/garden.flac)

# The least processor that runs each target, and its part number. SVE and pointer signing only slow the emulator down.
declare -A processors=(
    [neon-matrix]="max,sve=off,sme=off,pauth=off 0xd40"
    [neon-i8mm]="max,sve=off,sme=off,pauth=off 0xd40"
    [neon-dotprod]="neoverse-n1 0xd0c"
    [neon]="cortex-a72 0xd08"
)

install_tools() {
    [ -n "${NATIVE_PYTHON:-}" ] || python3 -B -c 'import make; make.set_up_for_tests()'
    if ! hash qemu-aarch64-static llvm-mca-22 2>/dev/null; then
        local as_root=$([ "$UID" = 0 ] || echo sudo)
        $as_root apt-get update -qq
        $as_root apt-get install -qq --no-install-recommends qemu-user-static llvm-22
    fi
}

# apt gets a state of its own, so that this machine's list of architectures stays as it is.
install_arm_python() {
    mkdir -p "$work"/apt/{lists,archives}/partial
    touch "$work/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$work/apt"
        -o Dir::State::lists="$work/apt/lists" -o Dir::State::status="$work/apt/status")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3.11 libstdc++6
    rm -rf "$work/root" "$work/site"
    for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
    "$native_python" -m uv pip install --quiet --system-certs --target "$work/site" --only-binary :all: \
        --python-version 3.11 --python-platform aarch64-manylinux_2_36 \
        --constraint constraints.txt --requirement pyproject.toml pytest
    # Python takes this script for its own executable, so that its children are emulated too.
    cat >"$work/python" <<END
#!/bin/sh
export PYTHONPATH="$work/site:\${PYTHONPATH:-.}" PYTHONPYCACHEPREFIX="$work/bytecode" PYTHONDONTWRITEBYTECODE=
exec qemu-aarch64-static -L "$work/root" -0 "\$0" "$work/root/usr/bin/python3.11" "\$@"
END
    chmod +x "$work/python"
}

# qemu shows programs the host's /proc/cpuinfo unless the Arm root has one, and torch crashes on an x86 one.
emulate() {
    export QEMU_CPU=$1
    mkdir -p "$work/root/proc"
    for ((cpu = 0; cpu < $(nproc --all); cpu++)); do
        printf 'processor\t: %d\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' $cpu
        printf 'CPU variant\t: 0x0\nCPU part\t: %s\nCPU revision\t: 0\n\n' "$2"
    done >"$work/root/proc/cpuinfo"
}

cross_compile() {
    "$native_python" -m platforms.arm_compile "$1" "$2" >"$work/$1-$2"
}

# Compiled kernels are a line of signatures and then an object file.
disassemble() {
    tail -n +2 "$1" >"$work/kernels.o"
    llvm-objdump-22 --disassemble --symbolize-operands --no-addresses --no-show-raw-insn "$work/kernels.o"
}

# Targets round differently, which can move a comma or a line's end.
words() {
    tr -cs '[:alnum:]' '\n' <"$1"
}

check_target() (
    local target=$1
    emulate ${processors[$target]}
    rm -f "$work/linux-$target.txt"
    cross_compile linux "$target"
    disassemble "$work/linux-$target" | "$native_python" -m platforms.arm_loops "$target"
    export TRANSCRIBE_CPU_TARGET=$target
    "$work/python" -m platforms.arm_kernels test "$target" "$work/linux-$target" "${transcription[@]}"
    cat "$work/linux-$target.txt"
    diff <(words "$work/native.txt") <(words "$work/linux-$target.txt")
)

check_compiler() (
    emulate ${processors[neon-matrix]}
    cross_compile linux neon-matrix
    TRANSCRIBE_CACHE_DIR=$work/cache/first-start "$work/python" -m platforms.arm_kernels compile neon-matrix "$work/emulated"
    for kernels in "$work/linux-neon-matrix" "$work/emulated"; do
        disassemble "$kernels" | grep '^[[:space:]]' >"$kernels.s"
    done
    cmp "$work/linux-neon-matrix.s" "$work/emulated.s"
    echo "All $(wc -l <"$work/emulated.s") instructions are the same"
)

check_macos() (
    emulate ${processors[neon-i8mm]}
    cross_compile macos neon-i8mm
    "$work/python" -m platforms.arm_kernels check-mach-o neon-i8mm "$work/macos-neon-i8mm"
)

install_tools
[ "$work/python" -nt constraints.txt ] || install_arm_python
"$native_python" -m serving.cli "${transcription[@]}" >"$work/native.txt"
[ -s "$work/native.txt" ]
export TRANSCRIBE_CACHE_DIR=$work/cache
rm -rf "$TRANSCRIBE_CACHE_DIR"
[ $# -gt 0 ] || set -- neon-matrix neon-i8mm neon-dotprod neon compiler macos
for check; do
    echo "== $check"
    case $check in
    neon*) check_target "$check" ;;
    *) "check_$check" ;;
    esac
done
echo "Passed: $*"
