"""Loads Apprise's plugins on import, so that a fork server does it once for all of its processes."""

from apprise.plugins import N_MGR

N_MGR.load_modules()
