"""Carrying out builds: each table is planned, taken through the gate and committed, with or without Dagster."""
