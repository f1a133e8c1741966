"""HTTP delivery of webhooks and of the requests of Action steps."""

from msgspec.structs import replace

from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.destination import Destination, Endpoint
from theseus.delivery.outcome import PERMANENT_FAILURE_STATUSES, DeliveryError
from theseus.delivery.recipients import RecipientTracker
from theseus.fetch import Access, HttpClient, Request, validate_url
from theseus.fetch.errors import StatusError
from theseus.operators.request_template import UnusableRecordError

# Imports Jinja.
lazy from theseus.delivery.body_template import BodyTemplate


class WebhookSender:
    def __init__(self, endpoint: Endpoint, secrets: Secrets, client: HttpClient, clock: Clock) -> None:
        self._endpoint = endpoint
        self._secrets = secrets
        self._client = client
        self._clock = clock
        self._template: BodyTemplate | None = None

    async def send_batch(self, batch: DeliveryBatch, tracker: RecipientTracker) -> None:
        """Send `batch` in one request, or in one per event if the template describes a single event."""
        endpoint = self._endpoint
        if isinstance(endpoint, Destination) and endpoint.template is not None:
            self._template = self._template or BodyTemplate(endpoint)
        if self._template is None or not self._template.is_per_event:
            await self._send_request(batch)
            return
        for index, event in enumerate(batch.events):
            # Each request is tracked like a recipient, so that a retry omits those already accepted.
            key = f"{batch.key}-{index}"
            if not tracker.begin_recipient(key):
                continue
            try:
                await self._send_request(replace(batch, key=key, events=[event]))
            except DeliveryError as error:
                if not error.is_permanent:
                    raise
                tracker.record_failure(key, error)
            else:
                tracker.record_success(key)

    async def _send_request(self, batch: DeliveryBatch) -> None:
        """Raises DeliveryError unless the status is 2xx."""
        request, headers = self._build_request(batch)
        origin = validate_url(request.url)
        headers["Idempotency-Key"] = batch.key
        access = Access(origins=frozenset({origin.name}), headers=headers, timeout=self._endpoint.timeout)
        response = await self._client.send(request, access)
        if 200 <= response.status < 300:
            return
        cause = str(StatusError(origin.host, response.status))
        if 300 <= response.status < 400:
            # Following a redirect would turn the POST into a GET, or leak the headers to another host.
            cause += ". Redirects are not followed, so use the final URL"
        # An action's URL depends on the record, so a 404 applies only to this request.
        is_missing_record = response.status == 404 and not isinstance(self._endpoint, Destination)
        raise DeliveryError(
            cause,
            is_permanent=response.status in PERMANENT_FAILURE_STATUSES or is_missing_record,
            retry_after=response.get_retry_after(self._clock.now()),
        )

    def _build_request(self, batch: DeliveryBatch) -> tuple[Request, dict[str, str]]:
        endpoint, secrets = self._endpoint, self._secrets
        if not isinstance(endpoint, Destination):
            try:
                return endpoint.build_request(batch.events[0].record or {}, secrets)
            except UnusableRecordError as error:
                raise DeliveryError(str(error), is_permanent=True) from None
        url = secrets.expand_url(endpoint.url.strip())
        headers = {name: secrets.expand(value) for name, value in endpoint.headers.items()}
        if self._template:
            body, content_type = self._template.render_body(batch, secrets)
            return Request(url, "POST", body, content_type), headers
        title = {} if batch.title is None else {"title": batch.title}
        return Request.from_json(url, {"events": batch.list_public_events(), **title}), headers
