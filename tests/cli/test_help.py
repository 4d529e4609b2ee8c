"""Help, suggestions and completion, and the spellings that scripts rely on."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, parsed, workbench
from workbench.cli.app import run
from workbench.cli.commands import COMMANDS, FIRST_PROJECT, SYNONYMS
from workbench.cli.parser import parser_for


def options_of(name):
    return {word for each in parser_for(name).params for word in each.opts if word.startswith("-")} - {
        "-h",
        "--help",
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the help's first project leaves."""
    folder = tmp_path_factory.mktemp("first")
    for line in FIRST_PROJECT[:2]:
        workbench(*shlex.split(line), cwd=folder)
    return folder


def test_nothing_released_is_removed_and_nothing_is_released_unlisted():
    lines = Path(__file__).with_name("released.txt").read_text().splitlines()
    released = {name: set(options) for name, *options in (line.split() for line in lines if line[0] != "#")}
    assert {name: options_of(name) - {"--json", "--verbose", "-v"} for name in COMMANDS} == released
    assert [name for name in COMMANDS if not options_of(name) >= {"--json", "--verbose", "-v"}] == ["window"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_examples_that_parse_help_for_each_word_and_a_row_in_the_manual(name):
    shown = workbench(name, "--help").stdout.partition("\nExamples:\n")[2].splitlines()
    assert shown
    for line in shown:
        program, *words = shlex.split(line)
        assert (program, words[0]) == ("workbench", name)
        parsed(words)
    assert [each.name for each in parser_for(name).params if not each.help] == []
    manual = (ROOT / "docs" / "reference" / "commands.md").read_text("utf-8")
    rows = " ".join(re.findall(rf"^\| `{name}\b.*?` \|", manual, re.MULTILINE))
    shared = {"--json", "--verbose", "-v", "--cluster", "--output", "-o"}
    assert rows
    assert options_of(name) - shared == set(re.findall(r"--[\w-]+", rows)) - shared


def test_the_first_project_of_the_help_parses_and_other_words_lead_to_commands():
    assert [parsed(shlex.split(line)) is not None for line in FIRST_PROJECT] == [True] * 5
    assert set(SYNONYMS.values()) - set(COMMANDS) == {"--version"}
    assert not set(SYNONYMS) & set(COMMANDS)


def test_the_main_help_imports_no_command():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "workbench", "-h"], capture_output=True, text=True)
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    imported = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert "workbench.cli.help" in imported
    assert not imported & {"numpy", "pydantic", "rich", "typer", "workbench.cli.commands.common"}


@pytest.mark.sweep(14)
@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("biuld", "build"),
        ("--verison", "--version"),
        ("net.wbproj bench", "workbench bench net.wbproj"),
        ("quantize net.wbproj", "build"),
        ("build net.wbproj --precison int8", "--precision"),
        ("build net.wbproj --agreement 99", "--min-agreement"),
        ("check net.wbproj --target ortcpu", "ort-cpu"),
        ("build net.wbproj --target c,CUDNN", "cudnn"),
        ("build net.wbproj --target c --precision INT8", "int8"),
        ("build net.wbproj --target c --set thread=2", "threads"),
        ("bench net.wbproj --engine ort-cpu-in8", "ort-cpu-int8"),
        ("history net.wbproj --engine int8", "ort-cpu-int8"),
        ("pin net.wbproj cnov1 --to fp32", "conv1"),
        ("replace net.wbproj conv1 --with afine", "affine"),
        ("data net.wbproj --preprocess ImageNet", "imagenet"),
        ("data net.wbproj --set divisr=2", "divisor"),
        ("data net.wbproj --remove validaton", "validation"),
        ("data net.wbproj --answers clases", "classes"),
        ("calibrate net.wbproj --method entrpy", "entropy"),
        ("bench nett.wbproj", "net.wbproj"),
        ("bench net.wbprj", "net.wbproj"),
        ("inspect sample:digit", "sample:digits"),
        ("inspect samples:digits", "sample:digits"),
        ("chart net.wbproj rooflin -o a.svg", "roofline"),
        ("export net.wbproj --engine ort-cpu-int8 -o out --form libary", "library"),
    ],
)
def test_a_mistyped_name_gets_the_one_that_was_meant(folder, line, meant):
    before = (folder / "net.wbproj").read_bytes()
    assert f"Did you mean '{meant}'?" in workbench(*line.split(), "--json", status=2, cwd=folder)["fix"]
    assert (folder / "net.wbproj").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "problem", "fix"),
    [
        ("--json check net.wbproj", "Missing option '--target'", "ort-cpu, ort-cuda"),
        ("--json -- check net.wbproj", "Missing option '--target'", "ort-cpu, ort-cuda"),
        ("bench --json", "Missing argument", "For example: workbench bench net.wbproj"),
        ("bench net.wbproj --threads many --json", "'--threads'", "Threads for engines"),
        ("bench net.wbproj --json --threads", "'--threads' requires an argument", "workbench bench --help"),
        ("profile net.wbproj --json", "several engines", "ort-cpu-fp32, ort-cpu-int8"),
    ],
)
def test_bad_usage_is_one_object_with_a_fix(folder, line, problem, fix):
    found = workbench(*line.split(), status=2, cwd=folder)
    assert problem in found["error"]
    assert fix in found["fix"]


def test_an_option_that_takes_several_values_keeps_them_all(folder):
    built = workbench(
        "build", "net.wbproj", "--target=ort-cpu", "--precision=int8", "--precision=fp32", "--json", cwd=folder
    )
    assert [each["name"] for each in built["engines"]] == ["ort-cpu-int8", "ort-cpu-fp32"]
    found = workbench("validate", "net.wbproj", "--engine=ort-cpu-int8", "--engine=ort-cpu-fp32", "--json", cwd=folder)
    assert [each["name"] for each in found["engines"]] == ["ort-cpu-int8", "ort-cpu-fp32"]


def test_a_project_is_named_after_its_network(tmp_path):
    assert workbench("new", "sample:cartpole", "--json", cwd=tmp_path)["project"] == "cartpole.wbproj"
    assert json.loads((tmp_path / "cartpole.wbproj").read_text())["recipe"]["engines"] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("be", "best bench"),
        ("build net.wbproj --pre", "--precision"),
        ("gate net.wbproj --j", "--junit --json"),
        ("build net.wbproj --target ort", "ort-cpu ort-cuda"),
        ("build net.wbproj --target = tensorrt-", "tensorrt-rtx"),
        ("build net.wbproj --precision fp32,i", "fp32,int8"),
        ("bench net.wbproj --engine ", "ort-cpu-fp32 ort-cpu-int8"),
        ("bench absent.wbproj --engine ", ""),
        ("pin net.wbproj conv1 --to f", "fp32 fp16 fp8"),
        ("cut net.wbproj --to f", ""),
        ("new sample:d", "sample:digits"),
        ("new sample : d", "digits"),
        ("new sample :", "cartpole digits"),
        ("--v", "--version"),
        ("calibrate net.wbproj --method m", "minmax mse"),
        ("data net.wbproj --preprocess i", "imagenet"),
        ("export net.wbproj --form m", "mex"),
        ("effects net.wbproj --precision f", "fp16 fp8"),
        ("chart net.wbproj roo", "roofline"),
        ("bench ne", ""),  # The shell then offers files.
    ],
)
def test_completion(folder, monkeypatch, capsys, typed, offered):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("_WORKBENCH_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"workbench {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split(" "))))
    with pytest.raises(SystemExit):
        run([])
    assert capsys.readouterr().out.split() == offered.split()


@pytest.mark.skipif(not shutil.which("bash"), reason="needs Bash")
def test_bash_completes_through_the_script_that_it_is_given(folder):
    script = """
        eval "$(workbench --show-completion)"
        COMP_WORDS=(workbench bench net.wbproj --engine ort-cpu-i) COMP_CWORD=4
        _workbench_completion workbench
        echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-c", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True)
    assert done.stdout.split() == [b"ort-cpu-int8"], done.stderr


def test_a_path_that_the_system_refuses_is_not_taken_for_a_bug(tmp_path):
    name = "a" * 300 + ".wbproj"
    assert workbench("inspect", name, "--json", status=2, cwd=tmp_path)["error"].endswith("File name too long.")
