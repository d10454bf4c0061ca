"""Hornbeam against its rivals. Run ``python -m benchmarks --help`` in the project's folder."""
