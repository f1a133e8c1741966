"""Agent files: schema, loader and the compiler to a plan."""
