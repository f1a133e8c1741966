"""Creates the resources of a check, runs its plan and commits the result."""
