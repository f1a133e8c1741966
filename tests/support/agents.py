from theseus.agents.loader import AgentLoader
from theseus.config.plugins import find_workspace_root


def load_agent(path):
    return AgentLoader(find_workspace_root(path)).load(path)
