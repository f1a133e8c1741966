"""Extraction on a cluster, file bundles, and the cluster connection."""

import os

import pytest
import trustme

from tests.support.cli import run_cli
from tests.support.cluster import DaskCluster
from tests.support.dependencies import require_extra
from tests.support.postgres import find_free_port
from theseus.errors import InputError

require_extra("distributed", "cluster")

import dask  # noqa: E402

from theseus.cluster import ClusterError, bundle, connect_executor, connection  # noqa: E402

EXTRACTOR_SOURCE = """
import os, re
from pathlib import Path
from theseus import extractor

WORDS = Path(__file__).with_name("words.txt").read_text(encoding="utf-8").split()

@extractor(per="line")
def colours(text: str):
    assert (os.getpid() == %d) == ("EXPECT_LOCAL_PROCESS" in os.environ)
    return [match.span() for match in re.finditer("|".join(WORDS), text)]
"""


def test_cluster_extraction_matches_local_extraction(tmp_path, cluster, monkeypatch):
    def run_extraction(name, *options):
        root = tmp_path / name
        files = {
            "operators/colours.py": EXTRACTOR_SOURCE % os.getpid(),
            "operators/words.txt": "red green",
            "plans/colours.xlog": "seen(d, c) :- docs(d), colours(d, c).",
        }
        for path, text in (files | pages).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        result = run_cli("extract", "plans/colours.xlog", "corpus", "--json", *options, cwd=root)
        assert result.status == 0, result.err
        return result.json

    pages = {f"corpus/{number}.txt": f"Page {number} is red.\nNot green.\n" for number in range(30)}
    for row_count in (60, 61):
        remote = run_extraction("remote", "--cluster", cluster.address)
        with monkeypatch.context() as patch:
            patch.setenv("EXPECT_LOCAL_PROCESS", "yes")
            assert remote == run_extraction("local", "--workers", "1")
        assert len(remote) == row_count
        pages["corpus/7.txt"] += "But red again."


def test_bundle_excludes_hidden_and_external_files_and_limits_size(tmp_path, monkeypatch):
    root = tmp_path / "workspace"
    for name in ("operators/a.py", "operators/.env", "operators/__pycache__/a.pyc", "../outside.yaml"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("12345", encoding="utf-8")
    paths = [root / "operators", root / "plans", root / "../outside.yaml"]
    assert bundle.FileBundle(root, paths).files == {"operators/a.py": b"12345"}
    monkeypatch.setattr(bundle, "MAX_BUNDLE_SIZE", 4)
    with pytest.raises(InputError, match=r"a\.py.*Move large ones"):
        bundle.FileBundle(root, paths)


def test_tls_connection_and_loss_of_all_workers(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    # As in the manual.
    env = {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(tmp_path / "ca.pem"),
        **{
            f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT": str(tmp_path / "node.pem")
            for role in ("SCHEDULER", "WORKER", "CLIENT")
        },
    }
    with (
        pytest.raises(InputError, match="certificates"),
        connect_executor(f"tls://127.0.0.1:{find_free_port()}", tmp_path),
    ):
        pass
    settings = {name[5:].lower().replace("__", "."): value for name, value in env.items()}
    with dask.config.set(settings), DaskCluster(1, env, tls=True) as tls_cluster:
        with connect_executor(tls_cluster.address, tmp_path) as executor:
            assert executor.submit(os.path.isdir).result()
            monkeypatch.setattr(connection, "CLUSTER_TIMEOUT", 1.0)
            tls_cluster.kill_processes(*tls_cluster.workers)
            with pytest.raises(ClusterError, match="no workers left"):
                executor.submit(os.path.isdir).result()
        with (
            pytest.raises(ClusterError, match="has no workers"),
            connect_executor(tls_cluster.address, tmp_path),
        ):
            pass
