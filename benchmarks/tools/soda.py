"""Soda Core: on PostgreSQL where the table is, and otherwise on DuckDB."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

_TYPES = {"integer": "BIGINT", "float": "DOUBLE", "string": "VARCHAR", "date": "DATE", "timestamp": "TIMESTAMP"}


def _contract(job, prefix):
    columns, checks = {name: [] for name in job.types}, []
    for rule in job.rules:
        kind, column, value = rule
        named = {"name": rule.name, "qualifier": rule.name}
        if kind == "required":
            columns[column].append({"missing": named})
        elif kind == "unique":
            checks.append({"duplicate": named | {"columns": value}})
        elif kind == "ordered":
            checks.append({"failed_rows": named | {"expression": rule.violation}})
        elif kind == "range":
            columns[column].append({"invalid": named | {"valid_min": value[0], "valid_max": value[1]}})
        else:
            valid = {
                "allowed": {"valid_values": value},
                "max_length": {"valid_max_length": value},
                "pattern": {"valid_format": {"name": "pattern", "regex": f"^(?:{value})$"}},
                "references": {"valid_reference_data": {"dataset": f"{prefix}/parent", "column": value}},
            }
            columns[column].append({"invalid": named | valid[kind]})
    listed = [{"name": name, "checks": own} for name, own in columns.items()]
    path = Path(job.folder, "contract.yml")
    contract = {"dataset": f"{prefix}/lineitem", "columns": listed} | ({"checks": checks} if checks else {})
    path.write_text(json.dumps(contract, indent=1))
    return str(path)


def _on_postgres(job):
    url, source = urlsplit(job.url), Path(job.folder, "source.yml")
    connection = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
    source.write_text(
        json.dumps({"type": "postgres", "name": "db", "connection": connection | {"database": "postgres"}})
    )
    contract = _contract(job, "db/postgres/public")
    return lambda: verify_contract_locally(data_source_file_path=str(source), contract_file_path=contract)


def prepare(job):
    if job.url:
        return _on_postgres(job)
    contract, frame = _contract(job, "db/main"), job.frame() if job.form == "pandas" else None

    def run():
        connection = duckdb.connect()
        if job.form == "pandas":
            connection.register("lineitem", frame)
        elif job.form == "csv":  # Soda scans more than once
            types = {name: _TYPES[kind] for name, kind in job.types.items()}
            connection.execute(f"CREATE TABLE lineitem AS FROM read_csv('{job.path}', types = {types})")
        else:
            connection.execute(f"CREATE VIEW lineitem AS FROM '{job.path}'")
        if job.parent:
            connection.execute(f"CREATE VIEW parent AS FROM '{job.parent}'")
        source = DuckDBDataSource.from_existing_cursor(connection, "db")
        return verify_contract_locally(data_sources=[source], contract_file_path=contract)

    return run


def counts(session, job):
    assert not session.has_errors, session.get_errors_str()
    found = {
        result.check.name: result.threshold_value for result in session.contract_verification_results[0].check_results
    }
    return {rule.name + " surplus" * (rule.kind == "unique"): found[rule.name] for rule in job.rules}
