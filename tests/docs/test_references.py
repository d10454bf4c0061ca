"""What the manual's prose points to exists, and what the product offers is in the manual."""

import contextlib
import io
import pkgutil
import re
import shlex

import pytest

from hornbeam.cli.main import main
from tests.docs.commands import EXTRAS, check_install
from tests.docs.pages import PAGES, ROOT, links_of, prose_of, spans_of, text_of

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
SOURCES = [
    path.as_posix()
    for folder in ("src", "tests", "benchmarks", "examples", "scripts")
    for path in (ROOT / folder).rglob("*.py")
]
each_page = pytest.mark.parametrize("page", PAGES)


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit):
        main([*command, "--help"])
    return printed.getvalue()


@each_page
def test_links_resolve(page):
    broken = [
        link for link in links_of(page) if not link[0].exists() or (link[1] and link[1] not in anchors_of(link[0]))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in links_of("README.md")} | {ROOT / "README.md"}
    assert not [page for page in PAGES if ROOT / page not in linked]


@each_page
def test_the_files_names_and_installs_in_sentences_are_real(page):
    for span in spans_of(page):
        if re.fullmatch(r"[\w/]+(\.py|/)", span):
            assert any(f"/{span}" in path for path in SOURCES), f"there is no {span}"
        elif name := re.match(r"(?:hornbeam|xgb)(\.[\w.]+)", span):
            pkgutil.resolve_name("hornbeam" + name[1])
        elif span.startswith("pip install"):
            check_install(shlex.split(span)[2:])


def test_the_manual_has_the_commands_flags_and_no_others():
    commands = re.search(r"\{(.*?)\}", help_of())[1].split(",")
    offered = {flag for command in commands for flag in re.findall(rf"(?:  |, )({FLAG.pattern})", help_of(command))}
    pages = [page for page in PAGES if "benchmarks" not in page]
    written = {flag for page in pages for span in spans_of(page) for flag in FLAG.findall(span)}
    shown = {flag for page in pages for flag in FLAG.findall(text_of(page))}
    assert written <= offered
    assert offered - shown <= {"--help"}
    assert not [command for command in commands if command not in spans_of("docs/command-line.md")]


def test_the_manual_lists_the_extras():
    first_cells = re.findall(r"^\| (`.*?`) \|", text_of("docs/installing.md"), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(first_cells))) == EXTRAS
