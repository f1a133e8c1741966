import pytest

from tests.support.cluster import DaskCluster


@pytest.fixture(scope="session")
def dask_processes():
    with DaskCluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(dask_processes):
    """A scheduler and two workers. Processes that an earlier test killed are restarted."""
    dask_processes.ensure_running()
    return dask_processes
