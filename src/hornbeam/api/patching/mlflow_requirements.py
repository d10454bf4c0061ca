"""The requirement that MLflow logs for a pickle that holds one of Hornbeam's models, as a pipeline's does.

MLflow writes ``hornbeam==`` and the version. Hornbeam is not on PyPI, so that would fetch nothing, or somebody else's
package. The address that pip installed Hornbeam from takes its place.
"""

import json
import sys
from functools import wraps
from typing import Any


def name_hornbeam_by_url() -> None:
    """Wrap the function from which all of MLflow's flavors get their requirements."""
    models = vars(sys.modules["mlflow.models"])
    infer = models["infer_pip_requirements"]

    @wraps(infer)
    def infer_with_url(*arguments: Any, **options: Any) -> list[str]:
        return [_with_url(line) if line.startswith("hornbeam==") else line for line in infer(*arguments, **options)]

    models["infer_pip_requirements"] = infer_with_url


def _with_url(requirement: str) -> str:
    from importlib.metadata import distribution

    record = distribution("hornbeam").read_text("direct_url.json")
    if record is None:  # it came from an index, which must be the team's own
        return requirement
    origin = json.loads(record)
    if checkout := origin.get("vcs_info"):
        return f"hornbeam @ {checkout['vcs']}+{origin['url']}@{checkout['commit_id']}"
    return f"hornbeam @ {origin['url']}"
