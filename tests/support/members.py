"""A site with a login form, a single-use form token and sessions that a test can revoke."""

import itertools

from tests.support.site import MockResponse, make_redirect

LOGIN_FORM = """<form action="/search"><input name="q"></form>
<form action="/join" method="post"><input name="user"><input name="password"><input name="again"></form>
<form action="/session" method="post"><input type="hidden" name="token" value="{token}">
<input name="user"><input type="password" name="password">
<button name="do" value="in">Log in</button></form>"""


class LoginSite:
    def __init__(self, site):
        self.password = "correct horse"
        self.sessions = set()
        self.unauthenticated_response = make_redirect("/login")
        self._site = site
        self._tokens = set()
        self._counter = itertools.count()
        site.set_handler("/login", self._serve_form)
        site.set_handler("/session", self._handle_login)
        site.set_response("/welcome", "Welcome")

    @property
    def login_count(self):
        return len(self._site.get_requests("/session"))

    def add_protected_page(self, path, body):
        return self._site.set_handler(
            path,
            lambda request: (
                body if request.cookies.get("session") in self.sessions else self.unauthenticated_response
            ),
        )

    def _serve_form(self, request):
        self._tokens.add(token := f"t{next(self._counter)}")
        return MockResponse(LOGIN_FORM.format(token=token), headers={"Set-Cookie": f"token={token}"})

    def _handle_login(self, request):
        token = request.form.get("token")
        if token not in self._tokens or token != request.cookies.get("token"):
            return MockResponse(status=403)
        self._tokens.remove(token)
        if request.form["password"] != self.password:
            return self._serve_form(request)
        self.sessions.add(session := f"s{next(self._counter)}")
        return make_redirect("/welcome", **{"Set-Cookie": f"session={session}; HttpOnly"})
