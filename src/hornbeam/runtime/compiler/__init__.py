"""Turns a Python function into machine code, with Numba's stages and LLVM. A warm process never imports it.

Numba's own driver would optimise every helper and generate its machine code, then do both again in
each caller, and run many passes for features that no kernel uses. Here a function is typed and
lowered once, and only an entry point, with all its helpers inlined, is optimised.
"""
