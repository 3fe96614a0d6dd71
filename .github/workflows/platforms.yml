# The README's commands on each platform. This workflow has not run yet.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  readme:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, make: make, bin: .venv/bin }
          - { os: ubuntu-24.04-arm, make: make, bin: .venv/bin }
          - { os: macos-15, make: make, bin: .venv/bin }
          - { os: windows-2025, make: python make.py, bin: .venv/Scripts }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ matrix.os }}
      - run: ${{ matrix.make }} demo
      - name: Check the kernels, transcribe, serve, and resume a killed batch
        run: ${{ matrix.bin }}/python platforms/smoke.py
      - run: ${{ matrix.make }} test
