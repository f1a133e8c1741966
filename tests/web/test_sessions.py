from tests.support.serving import TOKEN, start_server
from theseus.web.credentials import Credentials


async def test_signed_out_session_is_rejected_by_every_server(tmp_path):
    credentials = Credentials(TOKEN)

    async def send_request(client, session, method="GET", path="/api/agents"):
        headers = {
            "Cookie": f"{credentials.cookie_name}={session}",
            "X-CSRF-Token": credentials.get_csrf_token(session),
        }
        async with client.http.request(method, path, headers=headers) as response:
            return response.status

    async with start_server(tmp_path) as first, start_server(tmp_path) as second:
        session, other_session = (credentials.create_session(first.service.clock.now()) for _ in range(2))
        assert await send_request(second, session) == 200
        assert await send_request(first, session, "POST", "/api/sign-out") == 200
        assert [await send_request(client, session) for client in (first, second)] == [401, 401]
    async with start_server(tmp_path) as restarted:
        assert [await send_request(restarted, text) for text in (session, other_session)] == [401, 200]
