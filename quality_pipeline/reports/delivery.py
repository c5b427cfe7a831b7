"""Sending messages through apprise, and trying again. A notification URL is a secret, and is never shown or logged."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from quality_pipeline.errors import QualityPipelineError, import_extra
from quality_pipeline.reports.alerts import Alert, Message

NOTIFY_VARIABLE = "QUALITY_PIPELINE_NOTIFY"
TIMEOUT_SECONDS = 10
# A message is tried when it has waited for so many ticks. The last is after an hour, at the usual interval.
ATTEMPT_TICKS = (0, 1, 2, 10, 40, 120)
MAX_UNSENT = 20


class Channel:
    """One recipient of a notification URL. `name` is safe to show, and `id` does not give the URL away."""

    def __init__(self, service: Any, name: str, identity: str) -> None:
        self._service = import_extra("apprise", "alerts").Apprise(service)
        self.name, self.id = name, hashlib.sha256(identity.encode()).hexdigest()[:6]

    def send(self, message: Message, attempts: int = 1, *, or_title: bool = False) -> bool:
        """With `or_title`, a message that is refused is offered once more without its body, which may be the cause."""
        for attempt in range(attempts):
            time.sleep(attempt)
            if self._notify(message, message.body):
                return True
        return or_title and self._notify(message, f"{message.title}.")

    def _notify(self, message: Message, body: str) -> bool:
        return bool(
            self._service.notify(body, message.title, message.kind, body_format="text", timeout=TIMEOUT_SECONDS)
        )


class Routes:
    """Where alerts go: to their owner's URLs where the environment has any, and otherwise to the common ones."""

    def __init__(self, urls: Iterable[str]) -> None:
        self._channels: dict[str, Channel] = {}
        self._common = self._add(urls, "")
        self._owned: dict[str | None, list[Channel]] = {}

    @property
    def channels(self) -> list[Channel]:
        return list(self._channels.values())

    def include(self, owners: Iterable[str | None]) -> None:
        """Read these owners' URLs now, so that a wrong one is refused before the day that something fails."""
        for owner in set(filter(None, owners)) - self._owned.keys():
            variable = owner_variable(owner)
            self._owned[owner] = self._add(os.environ.get(variable, "").split(), f" of {variable}")

    def distribute(self, alerts: Sequence[Alert]) -> dict[Channel, list[Alert]]:
        found: dict[Channel, list[Alert]] = {}
        for alert in alerts:
            own = (channel for owner in alert.owners for channel in self._owned.get(owner) or self._common)
            for channel in dict.fromkeys(own):
                found.setdefault(channel, []).append(alert)
        return found

    def _add(self, urls: Iterable[str], place: str) -> list[Channel]:
        numbered = enumerate(dict.fromkeys(urls), 1)
        found = (each for number, url in numbered for each in _channels(url, f"URL number {number}{place}"))
        return [self._channels.setdefault(channel.id, channel) for channel in found]


def owner_variable(owner: str) -> str:
    return f"{NOTIFY_VARIABLE}_{re.sub('[^A-Z0-9]', '_', owner.upper())}"


def _channels(url: str, place: str) -> Iterator[Channel]:
    """One for each recipient: apprise has one answer for all, and those who have a message must not get it again."""
    apprise = import_extra("apprise", "alerts")
    logging.getLogger("apprise").propagate = False  # it quotes URLs and servers' answers
    services = apprise.Apprise()
    if not services.add(url):
        raise QualityPipelineError(
            f"Notification {place} is not one that apprise knows. Write it as in slack://TOKEN/#channel,"
            " mailtos://USER:PASSWORD@HOST or, for a webhook, jsons://HOST/PATH."
        )
    recipients = [recipient for service in services for recipient in _by_recipient(service)]
    for number, service in enumerate(recipients, 1):
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        which = f", recipient {number}" if recipients[1:] else ""
        yield Channel(service, f"notification {place} ({service.service_name}{which})", url + which)


def _by_recipient(service: Any) -> Iterator[Any]:
    """A copy of the service for each of its recipients, where one list has them all."""
    for attribute in ("targets", "channels"):
        recipients = vars(service).get(attribute)
        if isinstance(recipients, list) and len(recipients) == len(service) > 1:
            for recipient in recipients:
                setattr(own := copy(service), attribute, [recipient])
                yield own
            return
    yield service


@dataclass
class Unsent:
    """A message, and for how many ticks it has waited."""

    message: Message
    ticks: int = 0


def deliver(channel: Channel, queue: list[Unsent], deadline: float) -> list[Message]:
    """One tick's attempts. What is sent or given up leaves the queue, and the latter is returned.

    A recovery must not overtake its incident, so a message that is due has the earlier ones tried before it. If the
    channel accepts it and not them, it never will.
    """
    given_up, refused = queue[:-MAX_UNSENT], list[Unsent]()
    del queue[:-MAX_UNSENT]
    due = max((at + 1 for at, unsent in enumerate(queue) if unsent.ticks in ATTEMPT_TICKS), default=0)
    for unsent in queue[due:]:
        unsent.ticks += 1
    for _ in range(due):
        if time.monotonic() > deadline:
            break
        unsent = queue.pop(0)
        if channel.send(unsent.message, or_title=bool(unsent.ticks or queue)):
            given_up, refused = given_up + refused, []
        elif unsent.ticks >= ATTEMPT_TICKS[-1]:
            given_up.append(unsent)
        else:
            refused.append(Unsent(unsent.message, unsent.ticks + 1))
    queue[:0] = refused
    return [unsent.message for unsent in given_up]
