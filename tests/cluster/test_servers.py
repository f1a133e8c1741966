"""Two `theseus serve` processes on one PostgreSQL and one cluster."""

import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack

from tests.support.site import MockSite
from theseus.store import Store, verify

AGENT_COUNT = 12


def test_second_server_takes_over_when_one_is_killed(tmp_path, site, cluster, postgres_url):
    price, request_counts, alerts, condition = 0, Counter(), {}, threading.Condition()

    def serve_page(request):
        with condition:
            request_counts[request.path] += 1
            condition.notify_all()
        return f"<p>Price {price}</p>"

    def receive_webhook(request):
        with condition:
            alerts.update(
                {(event["agent"], event["record"]["text"]): event["id"] for event in request.json["events"]}
            )
            condition.notify_all()
        return ""

    def wait_until(predicate):
        with condition:
            assert condition.wait_for(predicate, timeout=120)

    with ExitStack() as stack:
        for number in range(AGENT_COUNT):
            url = stack.enter_context(MockSite()).set_handler(f"/{number}", serve_page)
            agent = f"url: {url}\nevery: 1s\nnotify: {site.set_handler('/hook', receive_webhook)}\n"
            (tmp_path / f"shop{number}.yaml").write_text(agent, encoding="utf-8")
        arguments = ["serve", "--port", "0", "--db", postgres_url, "--cluster", cluster.address]
        command = [sys.executable, "-c", "from theseus.cli import main; main()", *arguments]
        servers = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)]
        stack.callback(cluster.kill_processes, *servers)
        for server in servers:
            assert b"Serving" in stack.enter_context(server.stdout).readline()
        wait_until(lambda: len(request_counts) == AGENT_COUNT and min(request_counts.values()) > 1)
        price = 1
        wait_until(lambda: len(alerts) == AGENT_COUNT)
        cluster.kill_processes(servers[0])
        price = 2
        wait_until(lambda: len(alerts) == 2 * AGENT_COUNT)

    with Store(postgres_url, tmp_path) as store:
        stored = [((event.agent, event.record["text"]), event.id) for event in store.events.stream()]
        assert sorted(stored) == sorted(alerts.items())
        assert verify(store) == []
