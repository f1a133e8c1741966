"""The manual's examples run and its links resolve.

A code block with title="path" is written to that path. Python blocks run in order, and a text block directly
after one is its expected output. An untitled YAML block is an agent file or a fragment of one.
"""

import ast
import asyncio
import inspect
import re
import shlex
import sys
import types

import pytest

import theseus.operators
from tests.compatibility.test_documented_python_names import MODULE_NAMES
from tests.support.cli import run_cli
from tests.support.dependencies import ROOT
from theseus import load_plan
from theseus.agents.config import AgentConfig
from theseus.agents.loader import AgentLoader
from theseus.config.secrets import find_variable_names
from theseus.config.yaml_file import YamlFile

MANUAL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(
    r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```\n(?:\s*```text\n(.*?)^```$)?', re.DOTALL | re.MULTILINE
)
ENV_VALUES_BY_SUFFIX = {
    "URL": "https://example.org/hook",
    "HOOK": "https://example.org/hook",
    "PROXY": "http://example.org:3128",
}

parametrize_pages = pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)


def run_python(code, module):
    result = eval(compile(code, "<example>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
    if inspect.iscoroutine(result):
        asyncio.run(result)


def load_agent_fragment(code, root):
    config = YamlFile(code, "example.yaml").data
    has_start_key = {"url", "urls", "urls_file", "plan"} & config.keys()
    AgentLoader(root).parse(
        code if has_start_key else f"url: https://example.org\n{code}", root / "agents" / "example.yaml"
    )


@parametrize_pages
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for name in find_variable_names(text):
        monkeypatch.setenv(
            name,
            next(
                (url for suffix, url in ENV_VALUES_BY_SUFFIX.items() if name.endswith(suffix)), "1234567890"
            ),
        )
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, title, code, expected_output in CODE_BLOCK_PATTERN.findall(text):
        if title:
            path = tmp_path / title
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
            if language == "python":
                compile(code, title, "exec")
        elif language == "python":
            capsys.readouterr()
            run_python(code, module)
            assert not expected_output or capsys.readouterr().out == expected_output
        elif language == "yaml":
            load_agent_fragment(code, tmp_path)
    for path in tmp_path.glob("agents/*.yaml"):
        assert AgentLoader(tmp_path).load(path).plan.steps
    for path in tmp_path.glob("plans/*.yaml"):
        assert load_plan(path).steps


@parametrize_pages
def test_documented_commands_and_options_exist(page):
    for language, _, code, _ in CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8")):
        lines = re.findall(r"^(?:\$ )?theseus (\w.*?)\\?$", code, re.MULTILINE) if language != "text" else []
        for command, *arguments in (shlex.split(line.partition(" | ")[0], comments=True) for line in lines):
            usage = run_cli(command, "--help")
            assert usage.status == 0
            assert [
                argument
                for argument in arguments
                if argument.startswith("--") and argument.partition("=")[0] not in usage.out
            ] == []


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in get_anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("name", ["papers.md", "contributing.md"])
def test_referenced_modules_exist(name):
    module_paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs" / name).read_text(encoding="utf-8"))
    assert module_paths
    assert [
        path for path in module_paths if not ((ROOT / "theseus" / path).exists() or (ROOT / path).exists())
    ] == []


def test_readme_links_to_every_page():
    readme = MANUAL_PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in MANUAL_PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_manual_documents_every_agent_key():
    manual = (ROOT / "docs" / "agents.md").read_text(encoding="utf-8")
    assert [key for key in AgentConfig.__struct_fields__ if f"`{key}`" not in manual] == []


def test_python_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    released_names = " ".join(MODULE_NAMES.values()).split()
    resources = [name for name in theseus.operators.__all__ if name not in theseus.operators.BUILT_IN]
    methods = [
        name for name in vars(theseus.AsyncWorkspace) if name in dir(theseus.Workspace) and name[0] != "_"
    ]
    names = {*theseus.__all__, *released_names, *resources, *methods}
    assert [name for name in sorted(names) if not re.search(rf"`{name}\b", reference)] == []
