"""The dashboard's pages. They are read-only: their buttons call the API."""

from theseus.web.pages import agent, records, snapshots, workspace

ENDPOINTS = [*workspace.routes, *agent.routes, *records.routes, *snapshots.routes]
