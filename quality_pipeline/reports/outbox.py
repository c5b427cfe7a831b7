"""The messages that a channel has yet to accept: tried in order, less and less often, and at last given up."""

from __future__ import annotations

import time
from dataclasses import dataclass

from quality_pipeline.reports.alerts import Message
from quality_pipeline.reports.delivery import Channel

# A message is tried when it has waited for so many ticks. The last is after an hour, at the usual interval.
ATTEMPT_TICKS = (0, 1, 2, 10, 40, 120)
MAX_UNSENT = 20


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
