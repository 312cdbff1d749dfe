name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [.github/workflows/wheels.yml, pyproject.toml, Cargo.toml, Cargo.lock, tests/smoke.py]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    # Each wheel is built on its own platform, so that it can be run there.
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          args: --release --locked --out dist
          manylinux: "2_28"
      - name: Run the wheel on the oldest Python
        run: |
          python -m pip install dist/*.whl
          python tests/smoke.py
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - name: Run the same wheel on the newest Python
        run: |
          python -m pip install dist/*.whl
          python tests/smoke.py
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  archive:
    name: Source archive
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Build from the archive, and run it
        run: |
          python -m pip install dist/*.tar.gz
          python tests/smoke.py
      - uses: actions/upload-artifact@v6
        with:
          name: archive
          path: dist
          if-no-files-found: error
