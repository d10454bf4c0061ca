"""Turns a Python function into machine code, with Numba's stages and LLVM. A warm process never imports it.

Numba's own driver would optimise every helper and generate its machine code, then do both again in
each caller, and run many passes for features that no kernel uses. Here a function is typed and
lowered once, and only an entry point, with all its helpers inlined, is optimised.

``entries`` wraps a function and optimises it. ``functions`` types it and ``lowering`` writes its IR, in the
``contexts``, which find callees in ``callables``. The other files each teach them one kind of value.
docs/architecture.md lists what compiled code may use.
"""
