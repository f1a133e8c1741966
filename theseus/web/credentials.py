"""The access token, and the sessions, CSRF tokens and feed tokens that are derived from it."""

import hmac
import os
import secrets
from pathlib import Path

from theseus.config.text_file import read_text
from theseus.errors import InputError

SESSION_SECONDS = 30 * 86400


def get_token_path(root: Path) -> Path:
    return root / ".theseus" / "token"


def load_token(root: Path) -> tuple[str, bool]:
    """Return the access token, and whether this call generated it.

    THESEUS_TOKEN takes precedence over the workspace's token file, which is created if neither exists.
    """
    if token := os.environ.get("THESEUS_TOKEN", "").strip():
        return token, False
    path = get_token_path(root)
    if path.exists() and (token := read_text(path).strip()):
        return token, False
    token = secrets.token_urlsafe(24)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(token + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}. Set THESEUS_TOKEN.", file=path) from None
    return token, True


def compare_tokens(actual: str, expected: str) -> bool:
    """Return whether `actual` equals `expected`, in constant time."""
    return hmac.compare_digest(_encode_text(actual), _encode_text(expected))


def _encode_text(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class Credentials:
    """Signs every credential with the access token, so a new token revokes them all."""

    def __init__(self, token: str) -> None:
        self._token = token
        # Browsers share cookies between the ports of a host, so each service needs its own name.
        self.cookie_name = "theseus-" + self._sign_value("cookie")[:4]

    def is_access_token(self, candidate: str) -> bool:
        return compare_tokens(candidate, self._token)

    def create_session(self, now: float) -> str:
        claim = f"{int(now) + SESSION_SECONDS}.{secrets.token_hex(8)}"
        return f"{claim}.{self._sign_value('session', claim)}"

    def is_valid_session(self, session: str, now: float) -> bool:
        claim, _, signature = session.rpartition(".")
        return compare_tokens(signature, self._sign_value("session", claim)) and now < int(
            claim.partition(".")[0]
        )

    @staticmethod
    def parse_session(session: str) -> tuple[str, int]:
        """Return the id and the expiry time of a valid `session`."""
        expires_at, session_id, _ = session.split(".")
        return session_id, int(expires_at)

    def get_csrf_token(self, session: str) -> str:
        return self._sign_value("csrf", session)

    def get_feed_token(self, agent: str | None) -> str:
        """Return a token that is valid only for the feed of `agent`, or with None, the feed of all agents."""
        return self._sign_value("feed", agent or "")

    def get_placeholder(self, secret: str) -> str:
        """Return the text that the editor shows instead of `secret`."""
        return "HIDDEN-" + self._sign_value("secret", secret)[:10]

    def _sign_value(self, purpose: str, subject: str = "") -> str:
        return hmac.new(
            _encode_text(self._token), _encode_text(f"{purpose}:{subject}"), "sha256"
        ).hexdigest()[:32]
