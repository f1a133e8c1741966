import pytest

from tests.support.agent_harness import watch
from tests.support.clock import FakeClock
from tests.support.postgres import postgres, postgres_url
from tests.support.site import other_site, site

__all__ = ["other_site", "postgres", "postgres_url", "site", "watch"]


@pytest.fixture
def clock():
    return FakeClock()
