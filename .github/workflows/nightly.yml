# Kernels need nightly Rust, whose LLVM and linker arguments change without notice. This has never run.
name: Nightly Rust

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

jobs:
  link:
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
      - run: rustup toolchain install nightly --component rust-src && rustup default nightly
      - run: cargo xtask test --test cases --test link
