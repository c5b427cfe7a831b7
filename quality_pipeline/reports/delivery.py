"""Sending a message through apprise. A notification URL is a secret: nothing here shows or logs one."""

from __future__ import annotations

import hashlib
import logging
import time
from collections.abc import Iterable

from quality_pipeline.errors import QualityPipelineError, import_extra
from quality_pipeline.reports.alerts import Message

NOTIFY_VARIABLE = "QUALITY_PIPELINE_NOTIFY"
TIMEOUT_SECONDS = 10


class Channel:
    """A notification URL. `name` is safe to show, and `id` tells channels apart without giving the URL away."""

    def __init__(self, url: str, number: int) -> None:
        apprise = import_extra("apprise", "alerts")
        logger = logging.getLogger("apprise")  # it quotes URLs and servers' answers
        logger.propagate = False
        self._service = apprise.Apprise()
        if not self._service.add(url):
            raise QualityPipelineError(
                f"Notification URL number {number} is not one that apprise knows. Write it as in slack://TOKEN/#channel,"
                " mailtos://USER:PASSWORD@HOST or, for a webhook, jsons://HOST/PATH."
            )
        self.name = f"notification URL number {number} ({self._service[0].service_name})"
        self.id = hashlib.sha256(url.encode()).hexdigest()[:6]

    def send(self, message: Message, attempts: int = 1) -> bool:
        kind = "success" if message.good_news else "failure"
        for attempt in range(attempts):
            time.sleep(attempt)
            if self._service.notify(message.body, message.title, kind, body_format="text", timeout=TIMEOUT_SECONDS):
                return True
        return False


def channels(urls: Iterable[str]) -> list[Channel]:
    return [Channel(url, number) for number, url in enumerate(dict.fromkeys(urls), 1)]
