"""What PostgreSQL's catalog says of a table: its columns, and whatever users have attached to it."""

from __future__ import annotations

from typing import NamedTuple

from quality_pipeline.engines.postgres.dialect import POSTGRES
from quality_pipeline.engines.postgres.engine import Postgres
from quality_pipeline.names import NameMap


class Column(NamedTuple):
    """A column as it is declared. A `narrow` one, such as `timestamp(0)` or a domain, may round or refuse a value."""

    name: str
    declared_type: str
    narrow: bool
    generated: bool
    identity: bool

    @property
    def computed(self) -> bool:
        """Whether the server fills the column in."""
        return self.generated or self.identity


class ForeignKey(NamedTuple):
    """A foreign key of the table `child`. Its names are quoted, and `create` is the SQL that declares it again."""

    name: str
    child: str
    acts_on_delete: bool
    create: str


def oid(table: str) -> str:
    """SQL for the catalog's id of a table, from its quoted name."""
    return f"to_regclass({POSTGRES.text(table)})"


def tree(table: str) -> str:
    """SQL for the ids of a table and of its declarative partitions."""
    return f"(SELECT {oid(table)} UNION SELECT relid FROM pg_partition_tree({oid(table)}))"


def columns(engine: Postgres, table: str) -> NameMap[Column]:
    found = engine.fetch(
        "SELECT attname, format_type(atttypid, atttypmod), "
        "typtype = 'd' OR typname IN ('int2', 'int4') OR atttypmod >= 0 AND typname <> 'numeric', "
        "attgenerated <> '', attidentity <> '' FROM pg_attribute JOIN pg_type AS kind ON kind.oid = atttypid "
        f"WHERE attrelid = {oid(table)} AND attnum > 0 ORDER BY attnum"
    )
    return NameMap((row[0], Column(*row)) for row in found)


def hooks(engine: Postgres, table: str) -> list[str]:
    """The triggers, rules and foreign partitions that have a say in what a write does, as messages name them."""
    found = engine.fetch(
        f"SELECT 'the trigger ' || tgname FROM pg_trigger WHERE tgrelid IN {tree(table)} "
        "AND tgenabled <> 'D' AND (NOT tgisinternal OR tgconstraint = 0) "
        f"UNION SELECT 'the rule ' || rulename FROM pg_rewrite WHERE ev_class IN {tree(table)} "
        f"UNION SELECT 'the foreign partition ' || relname FROM pg_class WHERE oid IN {tree(table)} AND relkind = 'f' "
        "ORDER BY 1"
    )
    return [name for (name,) in found]


def child_tables(engine: Postgres, table: str) -> list[str]:
    """The tables that inherit from this one, without its declarative partitions."""
    found = engine.fetch(
        "SELECT CAST(CAST(oid AS regclass) AS TEXT) FROM pg_inherits JOIN pg_class ON oid = inhrelid "
        f"WHERE inhparent = {oid(table)} AND NOT relispartition"
    )
    return [name for (name,) in found]


def leaf_partitions(engine: Postgres, table: str) -> dict[str, str]:
    """The condition that the rows of each declarative partition meet, by its quoted name. Empty for a plain table."""
    return dict(
        engine.fetch(
            "SELECT CAST(relid AS TEXT), coalesce(pg_get_partition_constraintdef(relid), 'TRUE') "
            f"FROM pg_partition_tree({oid(table)}) WHERE isleaf"
        )
    )


def incoming_keys(engine: Postgres, table: str) -> list[ForeignKey]:
    """The foreign keys that point at the table or at one of its partitions."""
    found = engine.fetch(
        "SELECT quote_ident(conname), CAST(child AS TEXT), confdeltype <> 'a', "
        "format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L', "
        "child, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint')) "
        "FROM pg_constraint, CAST(conrelid AS regclass) AS child "
        f"WHERE confrelid IN {tree(table)} AND conparentid NOT IN "
        f"(SELECT oid FROM pg_constraint WHERE confrelid IN {tree(table)})"
    )
    return [ForeignKey(*row) for row in found]


def can_be_null(engine: Postgres, table: str, names: list[str]) -> bool:
    """Whether rows can leave these columns out for certain: no constraint, index, default or view involves them."""
    return not names or not engine.fetch(
        "SELECT 1 FROM pg_attribute JOIN pg_type AS kind ON kind.oid = atttypid "
        f"WHERE attrelid = {oid(table)} AND attname IN ({', '.join(map(POSTGRES.text, names))}) "
        "AND (attnotnull OR typtype = 'd' OR (attrelid, attnum) IN (SELECT refobjid, refobjsubid FROM pg_depend))"
    )


def lacking_replica_identity(engine: Postgres, *tables: str) -> list[str]:
    """The tables, or partitions of them, that refuse DELETE because a logical publication could not name the rows."""
    found = engine.fetch(
        "SELECT CAST(CAST(c.oid AS regclass) AS TEXT) FROM pg_class AS c "
        f"WHERE c.oid IN ({' UNION '.join(map(tree, tables))}) "
        "AND relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL AND EXISTS ("
        "SELECT FROM pg_publication, pg_get_publication_tables(CAST(pubname AS TEXT)) AS member WHERE pubdelete "
        "AND (member.relid = c.oid OR member.relid IN (SELECT relid FROM pg_partition_ancestors(c.oid))))"
    )
    return [name for (name,) in found]
