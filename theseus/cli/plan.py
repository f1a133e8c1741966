"""`theseus plan`: draw the graph of an agent or a plan file, or run a plan file standalone."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, get_args

import click
lazy import msgspec

from theseus.cli import options
from theseus.cli.output import print_json_lines, print_line, print_stderr
from theseus.errors import InputError, TheseusError
lazy from theseus.agents.paths import find_agent_file
lazy from theseus.cli.workspaces import is_directory, open_reader, resolve_target
lazy from theseus.config.plugins import find_workspace_root
lazy from theseus.config.yaml_file import YamlFile
lazy from theseus.dataflow import Plan, RunError, drawing
lazy from theseus.dataflow.tokens import to_json_data
lazy from theseus.operators.loading import load_plan
lazy from theseus.workspace.reader import WorkspaceReader
lazy from theseus.workspace.runs import RunMetrics, get_last_plan_metrics, get_last_run_metrics

DrawingFormat = Literal["text", "mermaid", "svg"]

_FORMAT_BY_SUFFIX: dict[str, DrawingFormat] = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid"}


@click.command
@click.argument("file", help="A plan file, an agent file or an agent's name.")
@click.option(
    "--format",
    "-f",
    type=click.Choice(get_args(DrawingFormat)),
    help="Default: by the suffix of --output, else text.",
)
@click.option("--output", "-o", type=Path, help="Write the drawing to this file.")
@click.option("--timeline", is_flag=True, help="Draw when each step fired, not the graph.")
@click.option("--run", is_flag=True, help="Run a plan file standalone, and draw that run.")
@click.option(
    "--json",
    "print_rows",
    is_flag=True,
    help="Run a plan file standalone, and stream the rows of its first output.",
)
@click.option(
    "--input", "-i", "inputs", multiple=True, metavar="NAME=VALUE", help="A plan input, for --run or --json."
)
@click.option("--serial", is_flag=True, help="Run one firing at a time, for comparison.")
@options.db
def command(
    file: str,
    format: DrawingFormat | None,
    output: Path | None,
    timeline: bool,
    run: bool,
    print_rows: bool,
    inputs: Sequence[str],
    serial: bool,
    db: str | None,
) -> None:
    """Draw an agent's or a plan's graph, with the last run's metrics."""
    format = format or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    if timeline and format == "mermaid":
        raise InputError("a timeline is text or SVG. Use --format text or --format svg.")
    if print_rows and (timeline or output or format != "text"):
        raise InputError("--json prints rows and draws nothing. To draw a run, use --run.")
    if (inputs or serial) and not (run or print_rows):
        raise InputError("--input and --serial are for running a plan. Add --run or --json.")
    run_error = None
    if not _is_plan_file(Path(file)):
        if run or print_rows:
            raise InputError(
                f'only a plan file, with "steps:", runs standalone. For an agent, use "theseus run {file}".'
            )
        with open_reader(file, db) as (reader, _):
            plan, metrics = _load_agent_plan(reader, file)
    elif print_rows:
        _stream_rows(Path(file), _parse_inputs(inputs), serial)
        return
    elif run:
        plan, metrics, run_error = _run_plan_file(Path(file), _parse_inputs(inputs), serial)
    else:
        plan, metrics = _load_plan_file(Path(file), db)
    _write_drawing(_render_drawing(plan, metrics, format, timeline), output)
    if run_error:
        raise run_error


def _is_plan_file(path: Path) -> bool:
    if path.suffix.lower() == ".py" or path.absolute().parent.name == "plans":
        return True
    data = YamlFile.read(path).data if path.suffix.lower() in (".yaml", ".yml") and path.is_file() else None
    return isinstance(data, dict) and "steps" in data


def _load_agent_plan(reader: WorkspaceReader, file: str) -> tuple[Plan, RunMetrics | None]:
    target = resolve_target(file)[1]
    if is_directory(target):
        raise InputError(f"{file} is a directory. Specify one agent or one plan file.")
    agent = reader.create_loader().load(find_agent_file(reader.root, target))
    return agent.plan, get_last_run_metrics(reader, agent.name)


def _load_plan_file(path: Path, db: str | None) -> tuple[Plan, RunMetrics | None]:
    """Return the plan at `path` and the metrics of its last run. Its secrets need not be set."""
    if not path.is_file():
        raise InputError(f"there is no file {path}.")
    with closing(WorkspaceReader(find_workspace_root(path), db)) as reader:

        def expand_if_set(text: str) -> str:
            with suppress(InputError):
                return reader.secrets.expand(text)
            return text

        plan = load_plan(path, expand=expand_if_set, redact=reader.secrets.redact)
        return plan, get_last_plan_metrics(reader, path)


def _parse_inputs(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse NAME=VALUE `assignments`. A value that is not valid JSON is used as a string."""
    values = {}
    for assignment in assignments:
        name, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f'"{assignment}" has no value. Write --input {assignment}=VALUE.')
        try:
            values[name] = msgspec.json.decode(text)
        except msgspec.DecodeError, UnicodeError:
            values[name] = text
    return values


def _run_plan_file(
    path: Path, inputs: dict[str, Any], serial: bool
) -> tuple[Plan, RunMetrics | None, TheseusError | None]:
    """Run the plan at `path`. A RunError is returned, not raised, so that the failed run can be drawn."""
    plan = load_plan(path)
    try:
        result = plan.run(inputs, serial=serial)
    except RunError as error:
        return plan, error.figures, error
    for gap in result.gaps:
        _print_gap(gap)
    return plan, result.figures, None


def _stream_rows(path: Path, inputs: dict[str, Any], serial: bool) -> None:
    plan = load_plan(path)
    if not plan.outputs:
        raise InputError('this plan has no rows to print. Add a line such as "outputs: [found]".', file=path)
    for row in plan.stream(inputs, output=next(iter(plan.outputs)), on_gap=_print_gap, serial=serial):
        print_json_lines([to_json_data(row, plan.redact)])


def _print_gap(gap: object) -> None:
    print_stderr(("partial: ", "yellow"), str(gap))


def _render_drawing(plan: Plan, metrics: RunMetrics | None, format: DrawingFormat, timeline: bool) -> str:
    if not timeline:
        return {"text": drawing.as_text, "mermaid": drawing.as_mermaid, "svg": drawing.as_svg}[format](
            plan, metrics
        )
    if metrics is None:
        raise InputError('a timeline needs a run. Use "theseus run" on the agent, or --run on a plan file.')
    return drawing.timeline_svg(metrics) if format == "svg" else drawing.timeline_text(metrics)


def _write_drawing(text: str, output: Path | None) -> None:
    if output is None:
        print_line(text)
        return
    try:
        output.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write this file: {error.strerror}.", file=output) from None
