"""The sensor that tells people once when an incident starts, and once when it ends."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from quality_pipeline.errors import StoreError
from quality_pipeline.gate.content import digest
from quality_pipeline.orchestration import incidents, settings
from quality_pipeline.orchestration.jobs import impatient_store, name_of
from quality_pipeline.orchestration.naming import STORE_KEY
from quality_pipeline.planning.run_planning import States, read_states
from quality_pipeline.planning.staleness import stale_checks
from quality_pipeline.project.model import Project
from quality_pipeline.reports.alerts import Alert, Message, message
from quality_pipeline.reports.delivery import NOTIFY_VARIABLE, Channel, channels
from quality_pipeline.stores.store import Store
from quality_pipeline.stores.waiting import StoreBusy

STORE_SECONDS = 2
# Dagster forgets a tick that takes over a minute, and with it what was sent. So no work starts after these.
MEASURING_SECONDS, SENDING_SECONDS = 15, 40
# `fresh` queries the table itself, so it runs less often than the records are read.
FRESH_SECONDS = 300
MAX_UNSENT = 100


@dataclass
class AlertCursor:
    """The sensor's cursor.

    `open` has what was said of each subject since it was last well, `stale` each table's last `fresh` verdict with
    what it was taken on, and `unsent` the messages that each channel has yet to accept.
    """

    open: dict[str, list[str]] = field(default_factory=dict)
    stale: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    unsent: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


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
        if not (targets := channels(os.environ.get(NOTIFY_VARIABLE, "").split())):
            return dg.SkipReason(f"There is nobody to tell. Set {NOTIFY_VARIABLE}.")
        ledger = AlertCursor(**json.loads(context.cursor or "{}"))
        news = [asdict(found) for found in _news(project, job_names, ledger, context)]
        ledger.unsent = {to.id: [*ledger.unsent.get(to.id, ()), *news][-MAX_UNSENT:] for to in targets}
        refused = [to.name for to in targets if not _deliver(to, ledger.unsent[to.id], deadline)]
        report = f"Open incidents: {len(ledger.open)}."
        if refused:
            report += f" Will try again to reach {', '.join(refused)}."
            context.log.warning(report)
        return dg.SensorResult(skip_reason=report, cursor=json.dumps(asdict(ledger)))

    return sensor


def _news(
    project: Project, jobs: Sequence[str], ledger: AlertCursor, context: dg.SensorEvaluationContext
) -> list[Message]:
    try:
        store = impatient_store(context, STORE_SECONDS)
        states = read_states(project, store)
    except StoreBusy:
        return []
    except StoreError as error:  # nothing is known to have recovered
        context.log.warning(str(error))
        return _opened([incidents.UNREACHABLE], ledger)
    stale = _stale(project, store, states, ledger)
    standing = [
        *incidents.of_tables(states, stale, context.instance),
        *incidents.of_jobs(project, jobs, states, context.instance),
    ]
    ended = sorted(ledger.open.keys() - {alert.subject for alert in standing})
    attempts = {state.attempt.label: state for parts in states.values() for state in parts.values() if state.attempt}
    recovered = [Alert(s, "recovered", link=incidents.link_of(attempts.get(s), context.instance)) for s in ended]
    for subject in ended:
        del ledger.open[subject]
    return [*_opened(standing, ledger), *([message(recovered, good_news=True)] if recovered else [])]


def _opened(standing: Sequence[Alert], ledger: AlertCursor) -> list[Message]:
    new = [alert for alert in standing if alert.event not in ledger.open.get(alert.subject, ())]
    for alert in new:
        ledger.open.setdefault(alert.subject, []).append(alert.event)
    return [message(new)] if new else []


def _stale(project: Project, store: Store, states: States, ledger: AlertCursor) -> Mapping[str, list[str]]:
    now, deadline = datetime.now(UTC), time.monotonic() + MEASURING_SECONDS
    for name, table in project.tables.items():
        basis = digest(now.timestamp() // FRESH_SECONDS, sorted(state.attempted_at for state in states[name].values()))
        before, checks = ledger.stale.get(name, ("", []))
        if basis != before and any(rule.key == "fresh" for rule in table.contract.rules):
            found = stale_checks(project, table, states[name], store, now) if time.monotonic() < deadline else None
            ledger.stale[name] = (before, checks) if found is None else (basis, found)
        elif basis != before:
            ledger.stale.pop(name, None)
    return {name: checks for name, (_, checks) in ledger.stale.items()}


def _deliver(channel: Channel, queue: list[dict[str, Any]], deadline: float) -> bool:
    """In order, so that a recovery never overtakes its incident."""
    while queue and time.monotonic() < deadline and channel.send(Message(**queue[0])):
        queue.pop(0)
    return not queue
