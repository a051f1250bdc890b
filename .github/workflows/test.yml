# This workflow has never run. The Linux job is `.ci/run`, which has.
name: Test

on:
  push:
    branches: [main]
  pull_request:

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine64 mingw-w64-x86-64-dev
      - run: rustup toolchain install 1.95.0 --component clippy,rustfmt,rust-src && rustup default 1.95.0
      - run: .ci/run

  # The tests that drive CUDA's tools need Linux. These jobs run the unit tests, and link the example.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-15, llvm: brew install llvm }
          - { system: windows-2022, llvm: choco upgrade llvm --yes }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: ${{ matrix.llvm }}
      - run: cargo test --locked --lib --workspace --exclude warplink --exclude warplink-testkit --exclude xtask
      - run: cargo run --locked -- link examples/saxpy/kernel.ll examples/saxpy/helpers.ll -o saxpy.ptx
