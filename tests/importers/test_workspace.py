"""An import's effects on the workspace, and its report."""

import pytest

from tests.support.cli import run_cli
from theseus import InputError, Workspace
from theseus.config.secrets import Secrets

JOBS = """\
name: News
url: https://example.org/news
headers: {Authorization: Bearer first-token}
max_tries: 3
---
name: News
url: https://example.org/news
---
name: Disk
command: df
"""


def test_the_report_names_each_job_and_setting(importer):
    result = run_cli("import", importer.write_source("urls.yaml", JOBS), cwd=importer.root)
    assert result.status == 0
    assert result.out.splitlines()[:7] == [
        "created agents/news.yaml  News",
        "        max_tries: a failure is reported once, at the second failed check in a row.",
        "created agents/news-2.yaml  News",
        "skipped Disk",
        "        command: it runs an external command, and commands are never imported.",
        "",
        "Imported 2 agents from urlwatch, 1 skipped, 1 to review.",
    ]
    assert "first-token" not in result.out + result.err


def test_a_dry_run_reports_the_same_and_writes_nothing(importer):
    path = importer.samples_directory / "changedetection-0.60.zip"
    dry_run_jobs = run_cli("import", path, "--dry-run", "--json", cwd=importer.root).json
    assert importer.read_workspace_files() == {}
    imported_jobs = run_cli("import", path, "--json", cwd=importer.root).json
    assert [job | {"snapshots": 0} for job in imported_jobs] == dry_run_jobs


def test_importing_twice_changes_nothing_even_after_edits(importer):
    first, second, _ = importer.run_import(importer.write_source("urls.yaml", JOBS))
    first.path.write_text("url: https://example.org/news\nevery: 5m\n")
    second.path.rename(second.path.with_stem("renamed"))
    (importer.root / ".env").write_text("EXAMPLE_ORG_AUTHORIZATION=renewed")
    before = importer.read_workspace_files()
    assert [(job.agent, job.status) for job in importer.run_import(importer.source_directory)][:2] == [
        ("news", "exists"),
        ("renamed", "exists"),
    ]
    assert importer.read_workspace_files() == before


def test_existing_agents_and_variables_are_not_overwritten(importer, monkeypatch):
    (importer.root / "agents").mkdir()
    (importer.root / "agents" / "NEWS.yml").write_text("url: https://other.example")
    (importer.root / ".env").write_text("EXAMPLE_ORG_AUTHORIZATION=mine")
    monkeypatch.setenv("EXAMPLE_ORG_AUTHORIZATION_2", "exported")
    assert [job.agent for job in importer.run_import(importer.write_source("urls.yaml", JOBS))] == [
        "news-2",
        "news-3",
        None,
    ]
    values = Secrets(importer.root).expand("${EXAMPLE_ORG_AUTHORIZATION}, ${EXAMPLE_ORG_AUTHORIZATION_3}")
    assert values == "mine, Bearer first-token"


def test_jobs_file_in_the_workspace_is_not_treated_as_an_agent(importer):
    (importer.root / "urls.yaml").write_text("url: https://example.org/news")
    [job] = importer.run_import(importer.root / "urls.yaml")
    assert (job.status, job.path.parent.name) == ("created", "agents")


def test_agents_in_the_workspace_root_stay_visible(importer):
    (importer.root / "mine.yaml").write_text("url: https://other.example")
    importer.run_import(importer.write_source("list.txt", "https://example.org/news"))
    with Workspace(importer.root) as workspace:
        assert workspace.list_agent_names() == ["example-news", "mine"]


@pytest.mark.parametrize(
    "title", ["../../outside", "theseus", ".hidden", "a\nurl: b", "日本語", "x" * 999, "“Hi”"]
)
def test_any_title_gives_a_file_in_agents(importer, title):
    [job] = importer.run_import(
        importer.write_source("urls.yaml", {"name": title, "url": "https://example.org", f"{title}"[:50]: 1})
    )
    with Workspace(importer.root) as workspace:
        assert (workspace.list_agent_names(), job.path.parent.name) == ([job.agent], "agents")
    assert importer.read_settings(job)["url"] == "https://example.org"


def test_job_count_over_the_limit_is_rejected(importer, monkeypatch):
    monkeypatch.setattr("theseus.importers.importer.MAX_JOBS", 2)
    with pytest.raises(InputError, match="limit of 2 jobs"):
        importer.run_import(importer.write_source("list.txt", "https://example.org\n" * 3))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["absent.yaml"], "no such file"),
        (["urls.yaml", "--format", "huginn"], "unknown format"),
        (["urls.yaml", "--format", "changedetection"], "zip file or a directory"),
        (["urls.yaml", "--config", "absent.yaml"], "cannot be read"),
    ],
)
def test_invalid_arguments_exit_with_status_2(importer, arguments, expected_message):
    importer.write_source("urls.yaml", JOBS)
    result = run_cli("import", *arguments, cwd=importer.source_directory)
    assert result.status == 2 and expected_message in result.err
