name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # The minimum version. The expected compile errors in ui-tests are as it prints them.
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo test --package tensor-kernels --package tensor-core
      - run: cargo test --package tensor-tests --test training --test published --test random

  # Imports between models lean on details of rustc, so a new release of it is tried early.
  newest-stable:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal
      - run: cargo test --package tensor-tests --test imports
