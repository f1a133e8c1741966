"""The dashboard sessions that have been signed out. They are stored, so that every server rejects them."""

from theseus.workspace.context import WorkspaceContext

_SETTING = "revoked sessions"


def revoke_session(workspace: WorkspaceContext, session_id: str, expires_at: float) -> None:
    """Reject `session_id` until `expires_at`, and forget the revoked sessions that have expired."""
    now = workspace.clock.now()

    def add_session(revoked: dict[str, float] | None) -> dict[str, float]:
        return {key: at for key, at in (revoked or {}).items() if at > now} | {session_id: expires_at}

    workspace.store.update_setting(_SETTING, add_session)


def is_session_revoked(workspace: WorkspaceContext, session_id: str) -> bool:
    return session_id in (workspace.store.get_setting(_SETTING) or ())
