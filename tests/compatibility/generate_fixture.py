"""Write the fixture workspaces with the released code, commit 0b335a3. From the repository's root:

    mkdir /tmp/release && git archive 0b335a3 theseus | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release:. python -P -m tests.compatibility.generate_fixture postgresql://USER@HOST/EMPTY_DB

`pg_dump` must be on the PATH. This script calls the release's API, including its undocumented parts.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.compatibility.extraction_scenarios import EXTRACTION_SCENARIOS
from tests.compatibility.proxy_server import ProxyServer
from tests.compatibility.scenarios import RELEASE_WEBHOOK_STATUSES, SCENARIOS, SHARED_FILES, WORKSPACE_NAME
from tests.compatibility.snapshot import read_snapshot
from theseus import Workspace
from theseus.clock import Clock

OUTPUT_DIRECTORY = Path(__file__).with_name("fixtures")
# In the past, so that digests, delivery retries and `details: {every: 1d}` are due when the tests run.
START_TIME = datetime(2026, 1, 5, 9, tzinfo=UTC).timestamp()


class ManualClock(Clock):
    time = START_TIME

    def now(self):
        return self.time


def write_workspace_files(root):
    agent_files = {f"agents/{name}.yaml": f"{scenario.config}\n" for name, scenario in SCENARIOS.items()}
    for name, text in (SHARED_FILES | agent_files).items():
        path = root / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        os.utime(path, (START_TIME, START_TIME))


def run_scenarios(root, database_url):
    """Check each scenario's history, index the result, and write `snapshot.json` in `root`."""
    clock = ManualClock()
    with ProxyServer() as server:
        os.environ.update(server.environment, THESEUS_WORKSPACE=WORKSPACE_NAME)
        server.webhook_statuses = RELEASE_WEBHOOK_STATUSES
        with Workspace(root, database_url, clock=clock) as workspace:
            for name, scenario in SCENARIOS.items():
                for server.pages in scenario.history:
                    clock.time += 60
                    if errors := workspace.check(name).errors:
                        raise errors[0]
            workspace.store.agents.set_paused(["paused"], True)
            workspace.index(root / "documents")
            snapshot = read_snapshot(workspace)
    snapshot["idempotency_keys"] = {call.path: call.idempotency_key for call in server.webhook_calls}
    (root / "snapshot.json").write_text(json.dumps(snapshot, indent=1), encoding="utf-8")


def dump_postgres(database_url):
    """Return the database as plain SQL statements, without psql's meta-commands."""
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", database_url]
    dump = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith("\\"))


def normalize_member(member):
    if "__pycache__" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=START_TIME, deep=False)


def generate_fixture(backend, database_url):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        write_workspace_files(root)
        run_scenarios(root, database_url)
        if database_url:
            (root / "dump.sql").write_text(dump_postgres(database_url), encoding="utf-8")
        with tarfile.open(OUTPUT_DIRECTORY / f"0b335a3-{backend}.tar.xz", "w:xz") as archive:
            archive.add(root, ".", filter=normalize_member)


def generate_extraction_fixture():
    clock = ManualClock()
    with tempfile.TemporaryDirectory() as directory, ProxyServer() as server:
        root = Path(directory)
        os.environ.update(server.environment)
        (root / "agents").mkdir()
        (root / "theseus.yaml").write_text(
            "defaults: {proxy: 'http://127.0.0.1:${PROXY_PORT}', retries: 0}\n"
        )
        with Workspace(root, clock=clock) as workspace:
            for name, scenario in EXTRACTION_SCENARIOS.items():
                (root / "agents" / f"{name}.yaml").write_text(f"{scenario.config}\n", encoding="utf-8")
                for server.pages in scenario.history:
                    clock.time += 60
                    workspace.run(name)
        with tarfile.open(OUTPUT_DIRECTORY / "0b335a3-extraction.tar.xz", "w:xz") as archive:
            archive.add(root, ".", filter=normalize_member)


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not Path(sys.modules["theseus"].__file__).with_name("monitor").joinpath("workspace.py").exists():
        sys.exit("The imported theseus package is not commit 0b335a3. Put that first on PYTHONPATH.")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    generate_extraction_fixture()
    generate_fixture("sqlite", None)
    generate_fixture("postgres", sys.argv[1])


if __name__ == "__main__":
    main()
