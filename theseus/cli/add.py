"""`theseus add`: write an agent for a URL."""

from pathlib import Path

import click

from theseus.cli.output import print_line, print_stderr
from theseus.cli.progress import show_progress
from theseus.cli.report import print_records
from theseus.cli.workspaces import get_workspace_root, run_async
from theseus.errors import InputError, TheseusError
from theseus.formatting import format_count
lazy from theseus.agents.loader import Agent, AgentLoader
lazy from theseus.fetch import Fetcher, FetchError
lazy from theseus.inference import Suggestion, derive_agent_name, format_agent_yaml
lazy from theseus.workspace.agent_creation import choose_agent_path, suggest_agent_settings

_MAX_SAMPLE_RECORDS = 5


@click.command
@click.argument("url", help="The page to watch.")
@click.option("--name", help="The agent's name. Default: derived from the URL.")
@click.option("--pick", type=click.IntRange(1), default=1, metavar="N", help="Use the Nth suggestion.")
@click.option("--browser", is_flag=True, help="Render the page in Chromium.")
@click.option("--print", "print_only", is_flag=True, help="Print the agent and write nothing.")
def command(url: str, name: str | None, pick: int, browser: bool, print_only: bool) -> None:
    """Write an agent that watches the text, the listing or the product of a page."""
    root = get_workspace_root()
    url = url if "://" in url or url.startswith("${") else f"https://{url}"
    fetch_settings = {"url": url, "browser": True} if browser else {"url": url}
    path = choose_agent_path(root, name or derive_agent_name(url), exact=bool(name))
    try:
        agent = AgentLoader(root).parse(format_agent_yaml(fetch_settings), path)
    except InputError as error:
        # Omit the file name from the error, because that file does not exist yet.
        raise InputError(error.problem) if error.file == path else error from None
    suggestions = run_async(_fetch_suggestions(agent))
    if pick > len(suggestions):
        raise InputError(
            f"this page has {format_count(len(suggestions), 'suggestion')}. --pick {pick} is out of range."
        )
    suggestion = suggestions[pick - 1]
    if not suggestion.records:
        hint = "" if browser else " If JavaScript renders the content, add --browser."
        raise TheseusError(f"the page shows no {'entries' if suggestion.kind == 'feed' else 'text'}.{hint}")
    text = format_agent_yaml(fetch_settings | suggestion.settings)
    for line in text.splitlines():
        print_line(line)
    if print_only:
        print_stderr((f"\nThis watches {_describe_suggestion(suggestion)}.", "dim"))
    else:
        _save_agent(path, text, suggestion)
    for note in suggestion.notes:
        print_stderr((note, "yellow"))
    if alternatives := [
        (number, alternative)
        for number, alternative in enumerate(suggestions, 1)
        if alternative is not suggestion and alternative.records
    ]:
        print_stderr(("\nOther ways to watch this page:", "dim"))
        for number, alternative in alternatives:
            print_stderr((f"  --pick {number}  {_describe_suggestion(alternative)}", "dim"))


async def _fetch_suggestions(agent: Agent) -> list[Suggestion]:
    try:
        async with Fetcher() as fetcher:
            with show_progress("Reading"):
                return (await suggest_agent_settings(agent, fetcher))[1]
    except FetchError as error:
        raise TheseusError(f"could not read {agent.urls[0]}: {agent.mask.redact(str(error))}") from None


def _save_agent(path: Path, text: str, suggestion: Suggestion) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    print_line()
    print_records(
        suggestion.records[:_MAX_SAMPLE_RECORDS], len(suggestion.records), max_lines=_MAX_SAMPLE_RECORDS
    )
    display_path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    print_line(
        ("\ncreated ", "green"),
        f"{display_path}, which watches {_describe_suggestion(suggestion)}. Next: ",
        (f"theseus run {path.stem}", "bold"),
    )


def _describe_suggestion(suggestion: Suggestion) -> str:
    settings = suggestion.settings
    if suggestion.kind == "text":
        subject = f"the text of {settings.get('select', 'the page')}"
    elif suggestion.kind == "product" and "fields" in settings:
        subject = "the product's name, price and stock, and the page's text"
    elif suggestion.kind == "product":
        subject = "only the product's name, price and stock"
    else:
        subject = f"{format_count(len(suggestion.records), 'record')} ({settings['records']})"
    # Rounded down, so that 100% means that nothing is left out.
    return f"{subject}, covering {int(suggestion.coverage * 100)}% of the main content"
