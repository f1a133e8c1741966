"""The dashboard and the HTTP API of a running service. `server.run_server` starts both."""
