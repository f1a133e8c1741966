"""A real SMTP server on loopback."""

import email
import email.policy
import socket

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class MailServer:
    """A context manager. `port` is assigned on construction, so a test can begin with the server down."""

    def __init__(self, password=None):
        self.port = find_free_port()
        self.password = password
        self.messages = []
        self.smtp_response = "250 OK"

    def url(self, credentials=""):
        return f"mailto://{credentials}127.0.0.1:{self.port}?from=theseus@example.org&to=me@example.org"

    def __enter__(self):
        self._controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="test",
            authenticator=self._authenticate,
            auth_require_tls=False,
        )
        self._controller.start()
        return self

    def __exit__(self, *exc_info):
        self._controller.stop()

    def _authenticate(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() == self.password, handled=False)

    async def handle_DATA(self, server, session, envelope):
        if self.smtp_response.startswith("250"):
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.smtp_response
