"""Check a changing site while injecting random faults into the site, recipients, disk, clock and process.

    python -m benchmarks.faults [--checks 1000] [--kills 100] [--seed 1] [--claim 0.5]

Each check runs `theseus run` in a separate process. The seed determines the changes and the faults, but
not the exact time of a kill. `--claim` replaces the 3 s duration of a sender's claim, to shorten the run.
"""

import argparse
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from apprise import URLBase

from benchmarks.harness import compare_to_maximum, print_table
from tests.support.cli import run_cli
from tests.support.site import CONNECTION_RESET, MockResponse, MockSite, RawResponse
from theseus.clock import Clock
from theseus.delivery import destination_worker
from theseus.store import Store, verify

PAGE_COUNT = 3
AGENT_TEMPLATE = """\
url: {site}/list?page=0
records: li
key: id
fields:
  id: {{select: "::attr(data-id)", type: int}}
  price: {{select: b, type: price}}
next: a.next
retries: 0
notify:
  - {site}/hook
  - url: ntfy://{host}/flaky/steady?mode=private&image=no
    template: &line "{{{{ event }}}}/{{{{ key }}}}/{{{{ record.price | int }}}}"
  - url: json://{host}/digest
    digest: hourly
    template: *line
"""
SITE_FAULTS = (
    "5xx",
    "reset",
    "truncated body",
    "truncated body without Content-Length",
    "empty page",
    "maintenance page",
)
CLOCK_STEPS = {"clock steps back": -86_400, "clock steps forward": 86_400}
FAULTS = (
    *SITE_FAULTS,
    *("webhook down", "response lost", "one recipient down", "full disk", "overlap"),
    *CLOCK_STEPS,
)
SECONDS_PER_ROUND = 600
KILL_FAULTS = ("kill while fetching", "kill near the commit", "kill while delivering")
PRELOADED_MODULES = [
    *("pytest", "uvloop", "sqlalchemy.dialects.sqlite", "theseus.cli.run", "theseus.store.store"),
    *("theseus.workspace.facade", "theseus.runner.batch", "theseus.delivery.webhook"),
    *("theseus.documents.html", "theseus.dataflow.run", "theseus.documents.numbers", "networkx"),
    *("benchmarks.preload_apprise", "theseus.delivery.apprise_sender", "theseus.delivery.templates"),
]

MISSING_CHANGES = "changes missing after a fault-free check"
SPURIOUS_EVENTS = "spurious or out-of-order events"
INCONSISTENT_DUPLICATES = "duplicates with a different key or body"
RECIPIENT_ERRORS = "alerts lost, repeated or reordered for a recipient or a digest"
UNEXPECTED_EXITS = "crashes, or fault-free checks that failed"
INTEGRITY_ERRORS = "errors found by the integrity check"
VIOLATION_KINDS = (
    MISSING_CHANGES,
    SPURIOUS_EVENTS,
    INCONSISTENT_DUPLICATES,
    RECIPIENT_ERRORS,
    UNEXPECTED_EXITS,
    INTEGRITY_ERRORS,
)


class SimulatedListing:
    """The site's records and their history. A record never changes page, and every price is unique."""

    def __init__(self, rng):
        self.rng = rng
        self.prices = {}
        self.price_history = defaultdict(list)
        """The prices of each record in order, with None for its removal."""
        self.next_value = 10_000
        for _ in range(30):
            self._set_price(self.next_value, self.next_value)

    def apply_random_change(self):
        key = self.rng.choice(sorted(self.prices))
        kind = self.rng.choice(("price", "add or remove"))
        if kind == "price":
            self._set_price(key, self.next_value)
        elif len(self.prices) + self.rng.randrange(-5, 6) > 30:
            self._set_price(key, None)
        else:
            self._set_price(self.next_value, self.next_value)

    def render_page(self, page_index):
        rows = [
            f'<li data-id="{key}"><b>${price}</b></li>'
            for key, price in self.prices.items()
            if key % PAGE_COUNT == page_index
        ]
        random.shuffle(rows)
        has_next_page = page_index + 1 < PAGE_COUNT
        next_link = f'<a class="next" href="/list?page={page_index + 1}">Next</a>' if has_next_page else ""
        return f"<html><body><ul>{''.join(rows)}</ul>{next_link}</body></html>".encode()

    def _set_price(self, key, price):
        self.next_value += 1
        self.price_history[key].append(price)
        self.prices = {key: price for key, price in (self.prices | {key: price}).items() if price is not None}


class WebhookReceiver:
    """Handles each idempotency key once, and reconstructs the listing from the events alone."""

    def __init__(self, listing, violations):
        self.listing, self.violations = listing, violations
        self.prices = dict(listing.prices)
        self.bodies_by_key, self.event_ids = {}, set()
        self.is_failing = False
        self.duplicate_count = 0
        self.alert_lines = []
        """The record events in the format of the agent's `template`."""

    def handle_request(self, request):
        key = request.headers["Idempotency-Key"]
        if key in self.bodies_by_key:
            self.duplicate_count += 1
            if self.bodies_by_key[key] != request.body:
                self.violations[INCONSISTENT_DUPLICATES].append(request.json)
            return
        self.bodies_by_key[key] = request.body
        for event in request.json["events"]:
            if event["id"] in self.event_ids:
                self.violations[INCONSISTENT_DUPLICATES].append(event)
            elif not self._apply_event(event):
                self.violations[SPURIOUS_EVENTS].append(event)
            self.event_ids.add(event["id"])

    def _apply_event(self, event):
        """Apply `event`, and return whether it is a real transition from the reconstructed state."""
        kind = event["event"]
        if kind in ("failing", "recovered"):
            was_failing, self.is_failing = self.is_failing, kind == "failing"
            return was_failing != self.is_failing
        key = int(event["key"])
        self.alert_lines.append(f"{kind}/{key}/{int(event['record']['price'])}")
        history, last_price = self.listing.price_history[key], self.prices.pop(key, None)
        old_price = None if kind == "new" else (event["previous"] or event["record"])["price"]
        new_price = None if kind == "removed" else event["record"]["price"]
        if kind != "removed":
            self.prices[key] = new_price
        start_index = history.index(last_price) + 1 if last_price is not None and last_price in history else 0
        return (
            old_price == last_price
            and new_price in history[start_index:]
            and (new_price is None) == (kind == "removed")
        )


class MessageReceiver:
    """One recipient of text messages, which have no idempotency key."""

    def __init__(self, violations):
        self.violations = violations
        self.may_repeat_by_line = {}

    def handle_message(self, text, may_repeat):
        """`may_repeat` is true if a fault can keep the sender from recording this delivery."""
        for line in re.findall(r"\w+/\d+/\d+", text):
            if not (may_repeat or self.may_repeat_by_line.get(line, True)):
                self.violations[RECIPIENT_ERRORS].append(f"repeated: {line}")
            self.may_repeat_by_line[line] = may_repeat


def run_check_process(root, clock_offset, claim_duration, max_file_size, result_pipe):
    """Run `theseus run` in `root`, and send (exit status, stderr) to `result_pipe`."""
    destination_worker.CLAIM_DURATION = claim_duration
    URLBase.throttle = lambda *arguments, **options: None  # Apprise would sleep between messages.
    Clock.now = lambda self: time.time() + clock_offset
    if max_file_size is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    try:
        result = run_cli("run", cwd=root)
        result_pipe.send((result.status, result.err))
    except Exception:
        result_pipe.send((None, traceback.format_exc()))


class FaultSimulation:
    """Runs checks against `site` under random faults, and collects the `violations`."""

    def __init__(self, root, site, seed, claim_duration):
        self.root, self.claim_duration = root, claim_duration
        self.rng = random.Random(seed)
        self.listing = SimulatedListing(self.rng)
        self.violations = {kind: [] for kind in VIOLATION_KINDS}
        self.receiver = WebhookReceiver(self.listing, self.violations)
        self.recipients = {name: MessageReceiver(self.violations) for name in ("steady", "flaky", "digest")}
        self.clock_offset = 0
        self.counts = Counter()
        self.fault = None
        self.fault_parameter = 0.0
        """A random number in [0, 1) that selects the page, offset, status or delay of the current fault."""
        self.processes = []
        self.lock = threading.Lock()
        self.kill_timer = None
        # The fork server imports Theseus once, which saves the start-up time of each process.
        self.process_context = multiprocessing.get_context("forkserver")
        self.process_context.set_forkserver_preload(PRELOADED_MODULES)
        site.set_handler("/list", self.serve_page)
        site.set_handler("/hook", self.serve_webhook)
        site.set_handler("/", self.serve_message)
        site.set_handler("/digest", self.serve_message)
        agent = AGENT_TEMPLATE.format(site=site.origin, host=site.origin.removeprefix("http://"))
        (root / "listing.yaml").write_text(agent, encoding="utf-8")

    def run_rounds(self, check_count, kill_count):
        """Run rounds until at least `check_count` checks have run and `kill_count` were killed."""
        self.run_round(None, change_count=0)
        # Inject every fault at least once, even in a short run.
        for fault in self.rng.sample([*FAULTS, *KILL_FAULTS], len(FAULTS) + len(KILL_FAULTS)):
            self.run_round(fault, change_count=2)
        while self.counts["checks"] < check_count or self.counts["kill -9"] < kill_count:
            remaining_kills = kill_count - self.counts["kill -9"]
            if self.rng.random() < remaining_kills / max(check_count - self.counts["checks"], 1):
                self.run_round(self.rng.choice(KILL_FAULTS), change_count=2)
            else:
                # Faults repeat, so that one often occurs while an anomaly is awaiting confirmation.
                should_repeat = self.fault in FAULTS and self.rng.random() < 0.3
                fault = self.fault if should_repeat else self.rng.choice([*FAULTS, *[None] * 8])
                self.run_round(fault, change_count=self.rng.choice((0, 1, 1, 3)))
        # The last digest is pending when the clock steps back, and must arrive within its period.
        self.run_round(None, change_count=1)
        self.run_round("clock steps back", change_count=1)
        self.clock_offset += 3600
        self.run_round(None, change_count=0)
        self.clock_offset += 3600
        self.run_round(None, change_count=0)
        self.verify_recipients(*self.recipients)
        with Store(None, self.root) as store:
            self.violations[INTEGRITY_ERRORS] += verify(store)
            self.violations[MISSING_CHANGES] += store.outbox.list_backlogs()

    def run_round(self, fault, change_count):
        """Change the listing, then run one check with `fault`, or three concurrent checks for "overlap"."""
        self.apply_changes(change_count)
        self.clock_offset += CLOCK_STEPS.get(fault, SECONDS_PER_ROUND)
        self.fault, self.fault_parameter, self.processes = fault, self.rng.random(), []
        max_file_size = self.choose_file_size_limit() if fault == "full disk" else None
        result_pipes = [self.start_check(max_file_size)]
        for _ in range(2 if fault == "overlap" else 0):
            self.apply_changes(1)
            result_pipes.append(self.start_check(max_file_size))
        for process, result_pipe in zip(self.processes, result_pipes, strict=True):
            wait([process.sentinel])
            if self.kill_timer:
                self.kill_timer.cancel()
                self.kill_timer.join()
            process.join()
            was_killed = process.exitcode == -signal.SIGKILL
            status, stderr = (1, "") if was_killed else result_pipe.recv()
            self.counts.update(
                {
                    "checks": 1,
                    "kill -9": was_killed,
                    fault or "no fault": was_killed or fault not in KILL_FAULTS,
                }
            )
            if status not in ((0, 1) if fault not in (None, "overlap", *CLOCK_STEPS) else (0,)):
                self.violations[UNEXPECTED_EXITS].append((fault, status, stderr))
        if fault is None and self.receiver.prices != self.listing.prices:
            self.violations[MISSING_CHANGES].append(
                self.receiver.prices.items() ^ self.listing.prices.items()
            )
        if fault in (None, "one recipient down"):
            self.verify_recipients("steady", *([] if fault else ["flaky"]))

    def verify_recipients(self, *names):
        """Require that the recipients in `names` have got the webhook's events, in the same order."""
        expected_lines = self.receiver.alert_lines
        for name in names:
            if (lines := list(self.recipients[name].may_repeat_by_line)) != expected_lines:
                self.violations[RECIPIENT_ERRORS].append((name, set(lines) ^ set(expected_lines)))

    def apply_changes(self, change_count):
        with self.lock:
            for _ in range(change_count):
                self.listing.apply_random_change()

    def choose_file_size_limit(self):
        """Return a limit in bytes that fails either the first write or one within a transaction."""
        return self.rng.choice((0, 32_768 + self.rng.randrange(150_000)))

    def start_check(self, max_file_size):
        """Start a check process, and return the pipe from which to read its result."""
        read_end, write_end = self.process_context.Pipe(duplex=False)
        process = self.process_context.Process(
            target=run_check_process,
            args=(self.root, self.clock_offset, self.claim_duration, max_file_size, write_end),
        )
        with self.lock:
            process.start()
            self.processes.append(process)
        return read_end

    def kill_process(self, process):
        # A ready sentinel means that the process has exited, and its PID may have been reused.
        if not wait([process.sentinel], timeout=0):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)

    def serve_page(self, request):
        page_index = int(request.query["page"])
        with self.lock:
            body, process = self.listing.render_page(page_index), self.processes[0]
        if self.fault == "kill near the commit" and page_index == PAGE_COUNT - 1:
            timer = threading.Timer(self.fault_parameter * 0.03, self.kill_process, [process])
            timer.start()
            self.kill_timer = timer
        # Only the first page is emptied: a later empty page is indistinguishable from the listing's end.
        is_empty_fault = self.fault in ("empty page", "maintenance page")
        faulty_page_index = 0 if is_empty_fault else int(self.fault_parameter * 1000) % PAGE_COUNT
        if page_index != faulty_page_index:
            return body
        truncated_body = body[: int(self.fault_parameter * (len(body) - len("</body></html>")))]
        if self.fault == "kill while fetching":
            self.kill_process(process)
        return {
            "5xx": MockResponse("Sorry", 500 + int(self.fault_parameter * 5)),
            "reset": CONNECTION_RESET,
            "truncated body": MockResponse(body, truncate_at=len(truncated_body)),
            "truncated body without Content-Length": RawResponse(
                [b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n", truncated_body]
            ),
            "empty page": "",
            "maintenance page": "<html><body><h1>Back soon</h1></body></html>",
        }.get(self.fault, body)

    def serve_message(self, request):
        if len(request.body) != int(request.headers["Content-Length"]):
            return CONNECTION_RESET
        name = request.json.get("topic", "digest")
        if name == "flaky" and self.fault == "one recipient down":
            return MockResponse(status=503) if self.fault_parameter < 0.5 else CONNECTION_RESET
        with self.lock:
            may_repeat = self.fault in (*KILL_FAULTS, "full disk", "overlap")
            self.recipients[name].handle_message(request.json["message"], may_repeat)
        return {}

    def serve_webhook(self, request):
        if self.fault == "webhook down":
            return MockResponse(status=503) if self.fault_parameter < 0.5 else CONNECTION_RESET
        with self.lock:
            # A sender that is killed during the upload leaves a partial body.
            if len(request.body) == int(request.headers["Content-Length"]):
                self.receiver.handle_request(request)
        if self.fault == "kill while delivering":
            self.kill_process(self.processes[0])
        return CONNECTION_RESET if self.fault == "response lost" else ""


def run_simulation(root, *, check_count, kill_count, seed, claim_duration):
    with MockSite() as site:
        simulation = FaultSimulation(root, site, seed, claim_duration)
        simulation.run_rounds(check_count, kill_count)
    return simulation


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--checks", 1000), ("--kills", 100), ("--seed", 1), ("--claim", 0.5)):
        parser.add_argument(name, type=type(default), default=default)
    options, start_time = parser.parse_args(), time.perf_counter()
    with tempfile.TemporaryDirectory() as root:
        simulation = run_simulation(
            Path(root),
            check_count=options.checks,
            kill_count=options.kills,
            seed=options.seed,
            claim_duration=options.claim,
        )
    fault_rows = [
        (name, simulation.counts[name]) for name in ("checks", "no fault", *FAULTS, "kill -9", *KILL_FAULTS)
    ]
    delivery_rows = [
        ("events delivered", len(simulation.receiver.event_ids)),
        ("batches repeated", simulation.receiver.duplicate_count),
    ]
    violation_rows = [
        (kind, *compare_to_maximum(len(cases), 0)) for kind, cases in simulation.violations.items()
    ]
    title = f"Fault run, seed {options.seed}, {time.perf_counter() - start_time:.0f} s"
    print_table(title, ("", "count", "target", ""), [*fault_rows, *delivery_rows, *violation_rows])
    for kind, cases in simulation.violations.items():
        for case in cases[:3]:
            print(f"{kind}: {case}", file=sys.stderr)
    sys.exit(any(simulation.violations.values()))


if __name__ == "__main__":
    main()
