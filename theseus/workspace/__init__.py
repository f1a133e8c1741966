"""The public facade and the only query layer of a workspace.

`facade` and `reader` are the Python API. The command line and the web application call the functions
of the subject modules (`status`, `runs`, `records`, `events`, `versions`, `alerts`, `maintenance`),
which take a `WorkspaceContext`, and never use a `Store` directly.
"""
