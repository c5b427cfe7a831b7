"""A pipeline of many small tables, in chains from one file. Each has that file's rows, and so its failing ones."""

TABLES, CHAINS = 200, 20
# By table, the one that it selects from. The first of each chain reads the file.
INPUTS = {f"t{index}": f"t{index - CHAINS}" if index >= CHAINS else None for index in range(TABLES)}


def select(job, source):
    return f"SELECT {', '.join(job.types)} FROM {source}"


def agreed(counts_by_table):
    """Each rule's count, or -1 where the tables differ."""
    first, *others = counts_by_table
    assert len(others) == TABLES - 1
    return {name: count if all(other[name] == count for other in others) else -1 for name, count in first.items()}
