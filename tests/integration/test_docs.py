"""The manual's examples run, its commands exist and its links resolve."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from erisk_edge.cli import main

ROOT = Path(__file__).parents[2]
PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def find_code_blocks(language, pattern=""):
    regex = re.compile(rf"```{language}\n(.*?)```{pattern}", re.S)
    return [
        pytest.param(block, id=name) for name, path in PAGES.items() for block in regex.findall(path.read_text("utf-8"))
    ]


@pytest.mark.parametrize("example", find_code_blocks("python", r"(?:\s+```text\n(.*?)```)?"))
def test_python_examples_run_and_print_what_the_page_says(example, tmp_path):
    code, expected_output = example
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    if expected_output:
        assert result.stdout == expected_output


@pytest.mark.parametrize("block", [block for block in find_code_blocks("sh") if "erisk-edge " in block.values[0]])
def test_commands_and_their_options_exist(block):
    context = click.Context(main)
    for line in re.findall(r"(?:^|[ /])erisk-edge ([a-z][^|>&\n]*)", block.replace("\\\n", " "), re.M):
        name, *arguments = shlex.split(line, comments=True)
        command = main.get_command(context, name)
        assert command, name
        command.make_parser(click.Context(command)).parse_args(arguments)


@pytest.mark.parametrize("page", PAGES)
def test_link_targets_exist(page):
    path = PAGES[page]
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        file = path.parent / target if target else path
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
