"""Sends one event to one sink. A failure never quotes the sink's settings or its answer, which can hold secrets."""

from __future__ import annotations

import json
import queue
import site
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from ..adapters import process
from ..errors import MpsError
from .events import Event, as_line, as_sentences

TIMEOUT = 10.0
# TIMEOUT bounds one silence, which a peer that trickles never reaches, and no lookup of a name.
DEADLINE = 15.0

Sink = dict[str, Any]

# These blame the event. A wrong address or credential, or an archived channel (410), leaves it waiting for the repair.
_HTTP_REJECTIONS = (400, 409, 413, 422)
_AWS_REJECTIONS = ("MalformedDetail", "InvalidArgument")
_EX_DATAERR = 65
_MAX_SLACK_TEXT = 3000


class Failure(NamedTuple):
    reason: str
    for_good: bool = False
    retry_after: int = 0


def send(sink: Sink, event: Event, deadline: float = DEADLINE) -> Failure | None:
    """Returns None once the sink has the event. An attempt that outlasts the deadline is left to end with the tick."""
    outcome: queue.SimpleQueue[Failure | None] = queue.SimpleQueue()
    threading.Thread(target=lambda: outcome.put(_attempt(sink, event)), daemon=True).start()
    try:
        return outcome.get(timeout=deadline)
    except queue.Empty:
        return Failure(f"no whole answer within {deadline:g}s")


def _attempt(sink: Sink, event: Event) -> Failure | None:
    try:
        return _SENDERS[sink["type"]](sink, event)
    except Exception as error:  # noqa: BLE001 (a library's own words may quote the URL)
        return Failure(_describe(error.reason if isinstance(error, urllib.error.URLError) else error))


def _describe(error: object) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its TLS certificate is not trusted, or is for another name"
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLError):
        return error.strerror or f"no answer within {TIMEOUT:g}s, or the connection was closed"
    return type(error).__name__


def _post(url: str, headers: dict[str, str], body: str) -> Failure | None:
    # No handler for redirects: one would turn the POST into a GET, and carry the headers to another host.
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler(), urllib.request.HTTPHandler(), urllib.request.HTTPSHandler()):
        opener.add_handler(handler)
    request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json", **headers})  # noqa: S310
    with opener.open(request, timeout=TIMEOUT) as response:
        status, asked = response.status, response.headers.get("Retry-After", "")
    delivered = HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES
    return (
        None
        if delivered
        else Failure(f"HTTP {status}", status in _HTTP_REJECTIONS, int(asked) if asked.isdecimal() else 0)
    )


def _webhook(sink: Sink, event: Event) -> Failure | None:
    return _post(sink["url"], sink["headers"], as_line(event))


def _slack(sink: Sink, event: Event) -> Failure | None:
    text = "\n".join(as_sentences(event))[:_MAX_SLACK_TEXT]
    # Slack reads <...> as a mention or a link. With parsing off, it leaves a bare @channel alone.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _post(sink["url"], {}, json.dumps({"text": escaped, "mrkdwn": False, "parse": "none", "link_names": False}))


def _eventbridge(sink: Sink, event: Event) -> Failure | None:
    # A tick starts without site-packages, for speed.
    site.main()
    import boto3
    from botocore.config import Config
    from botocore.exceptions import ClientError

    config = Config(connect_timeout=TIMEOUT, read_timeout=TIMEOUT, retries={"total_max_attempts": 1})
    client = boto3.Session().client(
        "events", region_name=sink["region"], endpoint_url=sink["endpoint_url"], config=config
    )
    entry = {
        "EventBusName": sink["bus"],
        "Source": event["source"],
        "DetailType": event["detail-type"],
        "Time": event["time"],
        "Detail": json.dumps(event["detail"]),
    }
    try:
        # An entry's failure comes inside an HTTP 200.
        code = client.put_events(Entries=[entry])["Entries"][0].get("ErrorCode")
    except ClientError as error:
        return Failure(f"EventBridge answered {error.response['Error']['Code']}")
    return Failure(f"EventBridge answered {code}", code in _AWS_REJECTIONS) if code else None


def _command(sink: Sink, event: Event) -> Failure | None:
    try:
        status = process.run(sink["argv"], TIMEOUT, as_line(event) + "\n").status
    except process.TimedOutError:
        return Failure(f"the command did not finish within {TIMEOUT:g}s")
    except MpsError as error:
        return Failure(str(error))
    return Failure(f"the command exited with status {status}", status == _EX_DATAERR) if status else None


_SENDERS: dict[str, Callable[[Sink, Event], Failure | None]] = {
    "webhook": _webhook,
    "slack": _slack,
    "eventbridge": _eventbridge,
    "command": _command,
}
