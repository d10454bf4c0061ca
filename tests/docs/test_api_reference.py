"""The site's API reference has every public class and function. `make docs` checks that its pages build."""

import pkgutil
import re

import hornbeam
from tests.docs.docstrings import public_objects
from tests.docs.pages import ROOT
from tests.docs.test_docstrings import MODULES, RESULTS


def classes_and_functions_of(module):
    return {thing for name, thing in public_objects(module).items() if "." not in name}


def test_the_reference_has_every_public_class_and_function():
    text = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs/api").glob("*.rst"))
    documented = {hornbeam.load_ipython_extension}  # only IPython calls it
    for kind, name in re.findall(r"^\.\. auto(\w+):: (\S+)", text, re.MULTILINE):
        documented |= classes_and_functions_of(name) if kind == "module" else {pkgutil.resolve_name(name)}
    public = set(RESULTS).union(*map(classes_and_functions_of, MODULES))
    assert not public - documented
