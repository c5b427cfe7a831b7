"""A shim for tools that expect it. The project is declared in pyproject.toml."""

from setuptools import setup

setup()
