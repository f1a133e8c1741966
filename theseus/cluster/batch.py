"""Packing a batch of checks on the client, and running it on a worker."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec import json, structs
lazy from distributed import secede

from theseus.agents.loader import Agent, AgentLoader
from theseus.clock import Clock
from theseus.cluster.bundle import FileBundle
from theseus.config.secrets import Secrets, find_variable_names
from theseus.dataflow import Plan
from theseus.dataflow.background_loop import run_loop
from theseus.errors import InputError, TheseusError
from theseus.fetch.urls import Origin
from theseus.runner.agent_run import AgentRun, CheckBatch
from theseus.runner.batch import create_coalescer
from theseus.runner.report import AgentRunResult
from theseus.runner.resources import SharedResources
from theseus.store import Store, StoreError, StoreWriter
from theseus.workspace.reader import WorkspaceReader


@dataclass(frozen=True, repr=False)
class StoreReference:
    """The URL, workspace name and identity by which a worker opens and verifies the client's store."""

    url: str
    name: str
    identity: str


class BatchEntry(NamedTuple):
    """One agent's checks. `agent.compiled` is omitted because it holds code; the worker compiles it again."""

    checks: CheckBatch
    path: Path
    """The path of the agent file, relative to the workspace root."""
    fingerprint: object


@dataclass(frozen=True, repr=False)
class WorkerBatch:
    store: StoreReference
    entries: list[BatchEntry]
    secrets: Mapping[str, str]
    limits: Mapping[Origin, tuple[int, float]]
    """(`per_host`, `delay`) by origin, combined over all of the workspace's agents."""
    pauses: Mapping[str, float]
    clock: Clock


class WorkerBatchResult(NamedTuple):
    results: list[AgentRunResult | str]
    """For each entry, its result without events, or the reason why a worker cannot run it."""
    pauses: dict[str, float]


def pack_batch(
    check_batches: Sequence[CheckBatch],
    origins: Iterable[Origin],
    bundle: FileBundle,
    store: StoreReference,
    resources: SharedResources,
) -> WorkerBatch:
    root, agents = resources.workspace.root, [checks.agent for checks in check_batches]
    limiters = {origin: resources.fetcher.get_host_limiter(origin) for origin in origins}
    limits = {origin: (limiter.limit, limiter.delay) for origin, limiter in limiters.items()}
    entries = [_build_entry(checks, root) for checks in check_batches]
    secrets = _collect_secrets(agents, bundle, resources.secrets)
    return WorkerBatch(
        store=store,
        entries=entries,
        secrets=secrets,
        limits=limits,
        pauses=resources.fetcher.get_pauses(),
        clock=resources.clock,
    )


def bundle_agent_code(agents: Iterable[Agent], root: Path) -> FileBundle:
    """Return the files under `root` that are needed to compile `agents`. For most agents there are none."""
    referenced_paths = [
        agent.path.absolute().parent / name
        for agent in agents
        for name in (agent.config.plan, agent.config.extract)
        if name and isinstance(name, str)
    ]
    return FileBundle(
        root, [root / "operators", root / "plans", *referenced_paths] if referenced_paths else []
    )


def _build_entry(checks: CheckBatch, root: Path) -> BatchEntry:
    agent = checks.agent
    # Keep two start URLs in any case: if an agent has several, its warnings must name the URL.
    urls = [*islice(agent.start_urls, 2), *(state.url for state in checks.start_states)]
    stripped_agent = replace(
        agent,
        compiled=cast(Any, None),
        config=structs.replace(agent.config, urls=[]),
        start_urls={url: agent.start_urls[url] for url in urls},
    )
    path = agent.path.absolute()
    relative_path = path.relative_to(root) if path.is_relative_to(root) else Path("agents", path.name)
    return BatchEntry(replace(checks, agent=stripped_agent), relative_path, _get_fingerprint(agent))


def _get_fingerprint(agent: Agent) -> object:
    return agent.compiled.config_hashes, agent.compiled.settings_hash


def _collect_secrets(agents: Iterable[Agent], bundle: FileBundle, secrets: Secrets) -> dict[str, str]:
    """Return the variables that checks use. Those of `notify` are excluded: the client delivers alerts."""
    configs = (json.encode(structs.replace(agent.config, notify=[])) for agent in agents)
    values = {}
    texts = (data.decode("latin-1") for data in (*configs, *bundle.files.values()))
    for name in {name for text in texts for name in find_variable_names(text)}:
        with suppress(InputError):
            values[name] = secrets.expand(f"${{{name}}}")
    return values


def check_store_access(reference: StoreReference) -> str | None:
    """Open the store on a worker, and return an error message, or None on success."""
    try:
        _open_store(reference)
    except TheseusError as error:
        return f"{error}. Give --db an address that every worker reaches."
    return None


@lru_cache(maxsize=8)
def _open_store(reference: StoreReference) -> Store:
    """Open the store once per worker process, so that all batches share one connection pool."""
    store = Store(reference.url, Path(), name=reference.name, must_exist=True)
    if store.identity != reference.identity:
        store.close()
        raise StoreError(f"{store.label} is another database on the worker than on the client")
    return store


class _WorkerWorkspaceReader(WorkspaceReader):
    def __init__(self, root: Path, batch: WorkerBatch) -> None:
        super().__init__(root, batch.store.url, clock=batch.clock, secrets=Secrets(root, batch.secrets))
        self._store_reference = batch.store

    @property
    def store(self) -> Store:
        return _open_store(self._store_reference)


def check_batch(root: Path, batch: WorkerBatch) -> WorkerBatchResult:
    """Run `batch` on a worker, with the workspace's bundled files unpacked at `root`."""
    # A batch mostly waits for I/O, so release the worker's slot: a hung site then delays no later batch.
    secede()
    return run_loop(_check_batch(_WorkerWorkspaceReader(root, batch), batch))


@asynccontextmanager
async def _open_worker_resources(reader: WorkspaceReader) -> AsyncIterator[SharedResources]:
    async with StoreWriter(reader.store) as writer, SharedResources.open(reader, writer) as resources:
        yield resources


async def _check_batch(reader: WorkspaceReader, batch: WorkerBatch) -> WorkerBatchResult:
    loader = reader.create_loader()
    rebuilt_entries = [_rebuild_entry(entry, loader) for entry in batch.entries]
    runnable = [entry for entry in rebuilt_entries if not isinstance(entry, str)]
    async with _open_worker_resources(reader) as resources:
        resources.fetcher.restore_pauses(batch.pauses)
        for origin, (per_host, delay) in batch.limits.items():
            resources.fetcher.get_host_limiter(origin).set_limits("", per_host, delay)
        run_results = iter(await run_uncommitted_checks(runnable, resources))
        results = [entry if isinstance(entry, str) else next(run_results) for entry in rebuilt_entries]
        return WorkerBatchResult(results, resources.fetcher.get_pauses())


def _rebuild_entry(entry: BatchEntry, loader: AgentLoader) -> CheckBatch | str:
    """Compile the agent of `entry`, and return its checks, or the reason why a worker cannot run them."""
    agent, path = entry.checks.agent, loader.root / entry.path
    try:
        # The agent's directory must exist for a path such as ../plans/houses.yaml to resolve.
        path.parent.mkdir(parents=True, exist_ok=True)
        agent = replace(agent, path=path, compiled=loader.compile(agent.config, path))
    except InputError as error:
        return f"a worker cannot load it: {loader.secrets.redact(error.problem)}"
    if _get_fingerprint(agent) != entry.fingerprint:
        return "its plan or operators have changed since it was loaded"
    screenshot = agent.access.browser and agent.access.browser.screenshot
    if screenshot or isinstance(agent.access.verify, str) or _uses_files(agent.plan):
        return "it uses files of this machine"
    return replace(entry.checks, agent=agent)


def _uses_files(plan: Plan) -> bool:
    """Return whether a step of `plan` accesses local files at run time, which a worker does not share."""
    for step in plan.steps.values():
        parameters = {name: getattr(step.operator, name) for name in step.declaration.parameters}
        if step.declaration.name == "Find" and parameters["text"] is None:
            return True
        for name, value in parameters.items():
            if isinstance(value, Plan) and _uses_files(value):
                return True
            if isinstance(value, Path) and (step.declaration.name, name) != ("Xlog", "program"):
                return True
            if isinstance(value, str) and name == "url" and value.startswith("sqlite"):
                return True
    return False


async def run_uncommitted_checks(
    check_batches: Sequence[CheckBatch], resources: SharedResources
) -> list[AgentRunResult]:
    """Run the checks in `check_batches` that no earlier attempt has committed. The results omit events."""
    agent_ids = {checks.agent_id for checks in check_batches}
    stored_states = await resources.threads.call(resources.store.get_start_url_states, agent_ids)
    remaining = []
    for checks in check_batches:
        run_numbers = {url: state.run_number for url, state in stored_states[checks.agent_id].items()}
        states = [state for state in checks.start_states if run_numbers.get(state.url, 0) == state.run_number]
        remaining.append(replace(checks, start_states=states))
    coalescer = create_coalescer(remaining)
    results = await asyncio.gather(
        *(AgentRun(checks, resources, coalescer).run_checks() for checks in remaining)
    )
    return [structs.replace(result, events=[]) for result in results]
