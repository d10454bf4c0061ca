name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    name: All checks on Debian
    runs-on: ubuntu-latest
    container: python:3.13-bookworm # .ci/run installs Debian's packages, as root
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  platform:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        id: python
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP, which XGBoost needs for the tests that compare with it
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m scripts.tasks demo
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
      - run: python -m scripts.tasks test
