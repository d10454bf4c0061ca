"""Threads, and the reducer that stands for other workers."""
