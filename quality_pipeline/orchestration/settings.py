"""What the environment says about schedules and sensors."""

from __future__ import annotations

import os
import re

import dagster as dg

from quality_pipeline.errors import ProjectError

AUTOMATION_VARIABLE = "QUALITY_PIPELINE_AUTOMATION"
UI_VARIABLE = "QUALITY_PIPELINE_UI"


def sensor_status() -> dg.DefaultSensorStatus:
    return dg.DefaultSensorStatus.RUNNING if _unattended() else dg.DefaultSensorStatus.STOPPED


def schedule_status() -> dg.DefaultScheduleStatus:
    return dg.DefaultScheduleStatus.RUNNING if _unattended() else dg.DefaultScheduleStatus.STOPPED


def sensor_seconds() -> int:
    return max(1, _seconds("QUALITY_PIPELINE_SENSOR_SECONDS", 30))


def quiet_seconds() -> int:
    """How long a file must have been left alone to count as complete."""
    return _seconds("QUALITY_PIPELINE_QUIET_SECONDS", 60)


def run_link(run_id: str) -> str:
    return f"{(os.environ.get(UI_VARIABLE) or 'http://127.0.0.1:3000').rstrip('/')}/runs/{run_id}"


def _unattended() -> bool:
    choice = os.environ.get(AUTOMATION_VARIABLE) or ("off" if os.environ.get("DAGSTER_IS_DEV_CLI") else "on")
    if choice not in ("on", "off"):
        raise ProjectError(f"{AUTOMATION_VARIABLE} is `{choice}`. Set it to `on` or `off`.")
    return choice == "on"


def _seconds(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not re.fullmatch("[0-9]{1,6}", text):
        raise ProjectError(f"{variable} is `{text}`. Set it to a whole number of seconds.")
    return int(text)
