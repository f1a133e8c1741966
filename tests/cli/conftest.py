import pytest

from tests.support.cli import run_cli
from theseus.demo import DemoSite


class DemoWorkspace:
    """The demo's workspace. Calling it runs a command there."""

    def __init__(self, root, site):
        self.root, self.site = root, site

    def __call__(self, *arguments):
        return run_cli(*arguments, cwd=self.root)


@pytest.fixture
def demo(tmp_path):
    with DemoSite() as site:
        site.write_agents(tmp_path)
        yield DemoWorkspace(tmp_path, site)


@pytest.fixture
def changed_demo(demo):
    """The demo workspace after its baseline run and one run that found changes."""
    demo("run")
    demo.site.change()
    demo("run")
    return demo
