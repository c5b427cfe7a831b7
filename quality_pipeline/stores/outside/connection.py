"""Connecting by a SQLAlchemy URL, and keeping its secrets out of every message."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from quality_pipeline.errors import QualityPipelineError, StoreError


def has_dialect(scheme: str) -> bool:
    try:
        return bool(sa.dialects.registry.load(scheme))
    except sa.exc.NoSuchModuleError:
        return False
    except ImportError:  # connecting names what it lacks
        return True


def is_mysql(connection: sa.Connection) -> bool:
    return connection.dialect.name in ("mysql", "mariadb")


class Address:
    """A database's URL. `shown` has neither its password nor its options, which may hold one."""

    def __init__(self, url: str) -> None:
        try:
            if url.count("@") > 1:  # the rest of the password would be taken for the host
                raise ValueError
            self._url = sa.make_url(url)
        except (ValueError, sa.exc.ArgumentError):
            raise StoreError(
                "The database's URL is malformed. Write it as mysql+pymysql://user:password@host:3306/database, with "
                "%40 for an @ in the user or password."
            ) from None
        self.shown = self._url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def connected(self) -> Iterator[sa.Connection]:
        with self.reading():
            connection = sa.create_engine(self._url, poolclass=sa.NullPool).connect()
        try:
            if is_mysql(connection):
                with self.reading():
                    connection.exec_driver_sql("SET time_zone = '+00:00'")
            yield connection
        finally:
            connection.invalidate()  # closing would first take the rest of a result that was given up
            connection.close()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Give any failure of the driver as one line."""
        try:
            yield
        except QualityPipelineError:
            raise
        except (ModuleNotFoundError, sa.exc.NoSuchModuleError) as error:
            raise StoreError(
                f"The driver for {self.shown} is not installed ({error}). Install it, or name one that is in the URL, "
                "as mysql+pymysql:// does."
            ) from None
        except Exception as error:
            cause = self._without_secrets(str(getattr(error, "orig", None) or error)).strip().partition("\n")[0]
            raise StoreError(f"Cannot read {self.shown}: {cause}. Check the URL, and what its user may read.") from None

    def _without_secrets(self, text: str) -> str:
        options = (value for values in self._url.normalized_query.values() for value in values)
        secrets = sorted(filter(None, (self._url.password, *options)), key=len, reverse=True)
        return re.sub("|".join(map(re.escape, secrets)), "***", text) if secrets else text
