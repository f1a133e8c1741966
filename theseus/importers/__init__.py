"""Import the jobs of other monitors. Readers fill in an AgentBuilder per job, and the importer writes it."""

from theseus.importers.importer import ImportedJob, ImportResult, import_agents

__all__ = ["ImportResult", "ImportedJob", "import_agents"]
