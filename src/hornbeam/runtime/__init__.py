"""Compiling, caching and threading: what every kernel stands on."""
