"""The manual's examples run as they are written, and its pages name what the product has.

CONTRIBUTING.md says what is done with each kind of code block.
"""

import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

import bootstrap
import workbench as api
from tests.support import ROOT, parsed, workbench
from workbench.cli.commands import COMMANDS
from workbench.targets.registry import TARGETS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
CLASSIFIER = DOCS / "tutorials" / "classifier-to-gpu.md"
PYTHON = DOCS / "reference" / "python.md"
BLOCK = re.compile(r'^ *```(\w*)(?: title="(.*?)")?\n(.*?)^ *```', re.M | re.S)
# What these print depends on the times that they measure, so only their first line is compared, or none of it.
TIMED = {
    "bench": 1,
    "batches": 0,
    "profile": 1,
    "explain": 0,
    "best": 0,
    "advise": 0,
    "compare": 0,
    "gate": 0,
    "--min-agreement": 0,
}


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [body for kind, _, body in BLOCK.findall(text_of(page)) if kind == language]


def commands(page, language):
    lines = [line.strip() for block in blocks(page, language) for line in block.splitlines()]
    lines = [line[2:] for line in lines if line.startswith("$ ")] if language == "console" else lines
    return [shlex.split(line, comments=True) for line in lines if line]


def without_figures(line):
    """Sizes, errors and the processor's name differ from one machine to the next."""
    line = re.sub(r"(It ran on|Wrote \S+:) .*", r"\1", line)
    return " ".join(re.sub(r"-?\d[\d.,]*(e[-+]\d+)?( [kM]?B)?", "0", line).split())


def run_command(line, shown):
    program, *words = shlex.split(line, comments=True)
    status = int(found[1]) if (found := re.search(r"# exits with (\d)", line)) else 0
    if program == "workbench":
        done = workbench(*words, status=status)
    else:
        program = sys.executable if program == "python" else program
        done = subprocess.run([program, *words], capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stdout + done.stderr
    printed = (done.stdout + done.stderr).replace(f"{Path.cwd()}{os.sep}", "")
    remaining = map(without_figures, printed.splitlines())
    for expected in shown[: next((TIMED[word] for word in words if word in TIMED), None)]:
        assert expected in ("", "...") or without_figures(expected) in remaining, f"{line}\n{expected}\n\n{printed}"


def follow(page, folder):
    """Do what a reader of the page would do, from top to bottom."""
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_MAX_TIMING_S", "0.1")
        for language, title, body in BLOCK.findall(text_of(page)):
            if title:
                (folder / title).write_text(body, encoding="utf-8")
            elif language == "python":
                exec(body, {})
            elif language == "console":
                for line, *shown in map(str.splitlines, re.split(r"^\$ ", body, flags=re.M)[1:]):
                    run_command(line, shown)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """The folder as the classifier tutorial leaves it, which is where the how-to guides start."""
    folder = tmp_path_factory.mktemp("classifier")
    follow(CLASSIFIER, folder)
    return folder


def test_the_agent_tutorial_ends_in_a_program_that_pushes_the_cart_under_the_pole(tmp_path):
    follow(DOCS / "tutorials" / "matlab-agent-to-c.md", tmp_path)
    force = float(subprocess.check_output([tmp_path / "balance"]).split()[2])
    assert 0 < force < 10


GUIDES = [
    page for page in PAGES if page.parent.name == "how-to" and (blocks(page, "console") or blocks(page, "python"))
]
# Those that time engines come first, which leaves a quick one as the seeded sample.
GUIDES.sort(key=lambda page: not {*TIMED, "export"} & {word for words in commands(page, "console") for word in words})


@pytest.mark.sweep(1)
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_classifier_tutorial_runs_and_so_does_a_guide_that_starts_from_it(classifier, tmp_path, page):
    follow(page, shutil.copytree(classifier, tmp_path / "copy"))


def test_the_readme_starts_with_commands_that_bootstrap_has_and_that_the_tutorial_runs():
    """`test` is what runs this, and tests/test_package.py runs the demo and the window that `run` opens."""
    shown = commands(PAGES[0], "sh")
    starters = [words[2] for words in shown if words[:2] == ["python3", "bootstrap.py"]]
    assert starters == ["run", "test"]
    assert all(f"bootstrap.py {word}" in bootstrap.__doc__ for word in starters)
    tutorial = iter(commands(CLASSIFIER, "console"))
    assert [words in tutorial for words in shown if words[0] == "workbench"] == [True] * 5


def test_the_python_examples_run(tmp_path, capsys):
    follow(PYTHON, tmp_path)
    printed = r"(?s)exact fp32 100.0 .*small int8 (9|100).*passed.*Did you mean 'policy'"
    assert re.search(printed, capsys.readouterr().out)


def test_every_command_that_is_shown_parses():
    shown = [words for page in PAGES for language in ("sh", "console") for words in commands(page, language)]
    shown = [words[1:] for words in shown if words[0] == "workbench" and words[1] != "--install-completion"]
    assert {words[0] for words in shown} <= set(COMMANDS)
    assert all(parsed(words) for words in shown)


def documented_form(name, member):
    """A property by its name, and a method with its parameters and their defaults."""
    if not callable(member):
        return f"`{name}`"
    signature = inspect.signature(member)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return f"`{name}{inspect.Signature(parameters)}`"


def test_the_python_reference_has_every_public_name_with_its_signature():
    expected = [f"`{name}`" for name in api.__all__] + [documented_form("Workspace", api.Workspace)]
    for owner in (api.Workspace, api.Job("")):
        members = inspect.getmembers(owner)
        expected += [documented_form(name, member) for name, member in members if not name.startswith("_")]
    assert [form for form in expected if form not in text_of(PYTHON)] == []


def test_the_reference_has_every_option_of_every_target():
    pages = "".join(map(text_of, (DOCS / "reference").glob("target*.md")))
    options = [option for target in TARGETS.values() for option in target.options.model_fields]
    assert options
    assert [option for option in options if f"`{option}`" not in pages] == []


def test_each_message_that_troubleshooting_quotes_is_one_that_the_product_has():
    sources = [path for package in ("workbench", "ui", "resources") for path in (ROOT / package).rglob("*.py")]
    code = "".join(map(text_of, sources))
    quoted = re.findall(r"^### `([^`]*)`$", text_of(DOCS / "troubleshooting.md"), re.M)
    assert [message for message in quoted if message not in code] == ["workbench: command not found"]


def test_every_path_that_a_contributor_is_sent_to_exists():
    folders = ("workbench", "ui", "resources", "tests", "scripts")
    paths = [*ROOT.iterdir(), *(path for folder in folders for path in (ROOT / folder).rglob("*.*"))]
    files = "\n".join(path.as_posix() for path in paths)
    pages = [ROOT / "CONTRIBUTING.md", *(DOCS / "internals").glob("*.md")]
    named = {path for page in pages for path in re.findall(r"`([\w/]+(?:/|\.(?:py|cuh?|h|cpp)))`", text_of(page))}
    assert "precision/formats.py" in named
    assert {path for path in named if f"/{path}" not in files} == set()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", text_of(page)))
    return [((page.parent / link).resolve() if link else page, anchor) for link, anchor in found]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_the_index_and_that_to_every_page():
    index = DOCS / "README.md"
    assert index in dict(links(PAGES[0]))
    assert set(PAGES[1:]) - {index} - set(dict(links(index))) == set()
