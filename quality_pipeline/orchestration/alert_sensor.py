"""The sensor that tells people once when an incident starts, and once when it ends."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from quality_pipeline.errors import StoreError
from quality_pipeline.gate.content import digest
from quality_pipeline.orchestration import incidents, settings
from quality_pipeline.orchestration.jobs import impatient_store, name_of
from quality_pipeline.orchestration.lost_runs import fail_lost_runs
from quality_pipeline.orchestration.naming import STORE_KEY
from quality_pipeline.planning.run_planning import States, read_states
from quality_pipeline.planning.staleness import stale_checks
from quality_pipeline.project.model import Project
from quality_pipeline.reports.alerts import Alert, Message, message
from quality_pipeline.reports.delivery import NOTIFY_VARIABLE, Channel, Routes, Unsent, deliver
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.waiting import StoreBusy

STORE_SECONDS = 2
# Dagster forgets a tick that takes over a minute, and with it what was sent. So no work starts after these.
MEASURING_SECONDS, SENDING_SECONDS = 15, 40
# `fresh` queries the table itself, so it runs less often than the records are read.
FRESH_SECONDS = 300


@dataclass
class AlertCursor:
    """The sensor's cursor.

    open:    what was said of each subject since it was last well, and `owners` to whom.
    stale:   each table's last `fresh` verdict, with what it was taken on.
    lost:    the ids of the latest lost runs, which have been notified. So have the `notices`.
    unsent:  the messages that each channel has yet to accept.
    """

    open: dict[str, list[str]] = field(default_factory=dict)
    owners: dict[str, list[str | None]] = field(default_factory=dict)
    stale: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)
    notices: incidents.Notified = field(default_factory=dict)
    unsent: dict[str, list[Unsent]] = field(default_factory=dict)

    @classmethod
    def load(cls, text: str | None) -> "AlertCursor":
        stored = json.loads(text or "{}")
        return cls(**stored | {"unsent": {to: [*map(_unsent, own)] for to, own in stored.get("unsent", {}).items()}})


def _unsent(stored: dict[str, Any]) -> Unsent:
    if "message" in stored:
        return Unsent(Message(**stored["message"]), stored["ticks"])
    # As the first release stored it.
    return Unsent(Message(stored["title"], stored["body"], "success" if stored["good_news"] else "failure"))


def alert_sensor(project: Project, job_names: Sequence[str]) -> dg.SensorDefinition:
    name = name_of(project.folder)

    @dg.sensor(
        name=f"{name}_alerts",
        description=f"Tells {NOTIFY_VARIABLE} when a table of {name} is rejected, crashes, goes stale or recovers.",
        minimum_interval_seconds=settings.sensor_seconds(),
        required_resource_keys={STORE_KEY},
        default_status=settings.sensor_status(),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        deadline = time.monotonic() + SENDING_SECONDS
        fail_lost_runs(context)
        routes = Routes(os.environ.get(NOTIFY_VARIABLE, "").split())
        routes.include(table.contract.ownership.owner for table in project.tables.values())
        if not routes.channels:
            return dg.SkipReason(f"There is nobody to tell. Set {NOTIFY_VARIABLE}.")
        cursor = AlertCursor.load(context.cursor)
        cursor.unsent = {to.id: cursor.unsent.get(to.id, []) for to in routes.channels}
        for alerts in _news(project, job_names, cursor, context):
            for to, own in routes.distribute(alerts).items():
                cursor.unsent[to.id].append(Unsent(message(own)))
        troubles = list(_send(routes.channels, cursor, deadline))
        report = " ".join([f"Open incidents: {len(cursor.open)}.", *troubles])
        if troubles:
            context.log.warning(report)
        return dg.SensorResult(skip_reason=report, cursor=json.dumps(asdict(cursor)))

    return sensor


def _send(channels: Sequence[Channel], cursor: AlertCursor, deadline: float) -> Iterator[str]:
    """What went wrong. Each channel has its share of the time, so that one that hangs does not silence the others."""
    waiting = sorted((to for to in channels if cursor.unsent[to.id]), key=lambda to: cursor.unsent[to.id][0].ticks)
    for done, to in enumerate(waiting):
        now = time.monotonic()
        for lost in deliver(to, cursor.unsent[to.id], now + (deadline - now) / (len(waiting) - done)):
            yield f"Gave up telling {to.name}: {lost.title}."
        if cursor.unsent[to.id]:
            yield f"Will try again to reach {to.name}."


def _news(
    project: Project, jobs: Sequence[str], cursor: AlertCursor, context: dg.SensorEvaluationContext
) -> list[list[Alert]]:
    """New incidents, recoveries and notices, which go in a message each."""
    instance = context.instance
    try:
        store = impatient_store(context, STORE_SECONDS)
        states = read_states(project, store)
    except StoreBusy:
        return []
    except StoreError as error:  # nothing is known to have recovered
        context.log.warning(str(error))
        return [_opened([incidents.unreachable(project)], cursor)]
    lost = incidents.of_lost_runs(project, jobs, cursor.lost, instance)
    cursor.lost = list(lost)
    standing = [
        *incidents.of_tables(project, states, _stale(project, store, states, cursor), instance),
        *filter(None, lost.values()),
        *incidents.of_jobs(project, jobs, states, instance),
    ]
    attempts = {state.attempt.label: state for parts in states.values() for state in parts.values() if state.attempt}
    recovered = []
    for subject in sorted(cursor.open.keys() - {alert.subject for alert in standing}):
        del cursor.open[subject]
        link, owners = incidents.link_of(attempts.get(subject), instance), cursor.owners.pop(subject, [None])
        recovered.append(Alert(subject, "recovered", link=link, kind="success", owners=owners))
    return [_opened(standing, cursor), recovered, [*incidents.new_notices(project, states, cursor.notices, instance)]]


def _opened(standing: Sequence[Alert], cursor: AlertCursor) -> list[Alert]:
    new = []
    for alert in standing:
        if alert.event not in cursor.open.setdefault(alert.subject, []):
            cursor.open[alert.subject].append(alert.event)
            cursor.owners[alert.subject] = list(alert.owners)
            new.append(alert)
    return new


def _stale(project: Project, store: Store, states: States, cursor: AlertCursor) -> Mapping[str, list[str]]:
    now, deadline = datetime.now(UTC), time.monotonic() + MEASURING_SECONDS
    for name, table in project.tables.items():
        basis = digest(now.timestamp() // FRESH_SECONDS, sorted(state.attempted_at for state in states[name].values()))
        before, checks = cursor.stale.get(name, ("", []))
        if basis != before and any(rule.key == "fresh" for rule in table.contract.rules):
            found = stale_checks(project, table, states[name], store, now) if time.monotonic() < deadline else None
            cursor.stale[name] = (before, checks) if found is None else (basis, found)
        elif basis != before:
            cursor.stale.pop(name, None)
    return {name: checks for name, (_, checks) in cursor.stale.items()}
