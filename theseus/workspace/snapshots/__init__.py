"""Sources of snapshots: an agent's stored versions, a directory, or a git history."""
