"""Follows a page as its reader would: each block in order, in one folder and with one set of variables."""

import contextlib
import doctest
import io
import json
import re
from pathlib import Path

import matplotlib as mpl
import pytest
from matplotlib import pyplot as plt

from tests.docs import commands, stand_ins
from tests.docs.pages import ROOT, TUTORIALS, blocks_of

_FILE_NAME = re.compile(r"# (\w+\.py)\n")  # a block that starts so is saved, not run


class _Terminal(io.StringIO):
    encoding = "utf-8"


def follow_page(page, folder, /, **given):
    """Returns the variables that the page leaves. ``given`` are more of the reader's own, such as a session."""
    mpl.use("agg")
    with contextlib.chdir(folder):
        names = given if page in TUTORIALS else stand_ins.supply() | given  # a tutorial makes all its own data
        try:
            for block in blocks_of(page):
                _follow_block(page, block, names)
        except ModuleNotFoundError as error:
            if error.name != "xgboost":
                raise
            pytest.skip("the rest of the page needs XGBoost, which needs Python 3.12")
        finally:
            plt.close("all")
    return names


def _follow_block(page, block, names):
    with contextlib.redirect_stdout(_Terminal()) as printed:
        match block.language:
            case "python" if block.code.startswith(">>>"):
                session = doctest.DocTestParser().get_doctest(block.code, names, page, page, block.line)
                result = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(session)
                assert not result.failed, printed.getvalue()
            case "python" if name := _FILE_NAME.match(block.code):
                Path(name[1]).write_text(block.code, encoding="utf-8")
            case "python":  # the blank lines make a traceback show the page's own line
                exec(compile("\n" * block.line + block.code, ROOT / page, "exec"), names)
            case "sh":
                for words in commands.commands_in(block.code):
                    commands.follow(words)
            case "json":
                json.loads(block.code)
            case _:
                pytest.fail(f"{page}:{block.line}: nothing here knows how to check a block of {block.language!r}")
    if block.output is not None:
        is_shown = doctest.OutputChecker().check_output(block.output, printed.getvalue(), doctest.ELLIPSIS)
        assert is_shown, f"{page}:{block.line} prints:\n{printed.getvalue()}"
