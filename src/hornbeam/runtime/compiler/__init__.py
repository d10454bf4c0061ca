"""Turns a Python function into machine code, with Numba's stages and LLVM. A warm process never imports it.

Numba's own driver would optimise every helper and generate its machine code, then do both again in
each caller, and run many passes for features that no kernel uses. Here a function is typed and
lowered once, and only an entry point, with all its helpers inlined, is optimised.

Compiled code has numbers, tuples, records, ``Struct`` fields, views of arrays, ranges, ``math`` and
NumPy's functions of single numbers. Of an array's methods it has only ``fill``. It has no strings,
containers or ``print``, and may not call Numba's C library, as ``reshape`` and ``ldexp`` would.
"""
