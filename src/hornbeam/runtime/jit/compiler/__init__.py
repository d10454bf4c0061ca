"""Turns a Python function into machine code, with Numba's stages and LLVM. A warm process never imports it.

Numba's own driver would optimise every helper and generate its machine code, then do both again in
each caller, and run many passes for features that no kernel uses. Here a function is typed and
lowered once, and only an entry point, with all its helpers inlined, is optimised.

A function passes through these modules:

1. ``functions`` reads its bytecode and infers its types. ``callables`` types the functions that it calls.
2. ``lowering`` writes it as LLVM's IR. ``arrays``, ``ranges``, ``struct_types`` and ``vector_types`` do so for one
   kind of value each, and ``contexts`` tells Numba about all of these.
3. ``entries`` wraps it in a C function, links in what it calls, optimises it and makes an object file.

docs/architecture.md lists what compiled code may use.
"""
