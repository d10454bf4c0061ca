"""Two ways to take part in Python's imports."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def install_finder(finder: Any) -> None:
    """Put a finder before all that find modules.

    MLflow and wrapt watch for imports with an ``ImportHookFinder``, which asks the later finders. It stays in front,
    so that ``mlflow.autolog()`` still hears of an import.
    """
    watchers = [place for place, other in enumerate(sys.meta_path) if type(other).__name__ == "ImportHookFinder"]
    sys.meta_path.insert(max(watchers, default=-1) + 1, finder)


def after_import(name: str, action: Callable[[], object]) -> None:
    """Call ``action`` when a module is imported, or now if it has been."""
    if name in sys.modules:
        action()
    else:
        install_finder(_Watcher(name, action))


class _Watcher:
    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self.name = name
        self.action = action

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self.name else None
        if spec is not None and spec.origin is not None:
            spec.loader = _ActingLoader(name, spec.origin, self.action)
        return spec


class _ActingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, action: Callable[[], object]) -> None:
        super().__init__(name, path)
        self.action = action

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self.action()
