"""A table `t` that grows from the files of a folder."""

COLUMNS = "columns: {id: {type: integer}, at: {type: integer}, name: {type: string}}"


def declare(folder, write, rest=COLUMNS, source="in/*.csv"):
    return folder.write({"t.yml": f"source: {source}\nwrite: {write}\n{rest}\n"})


def deliver(folder, *lines, header="id,at,name", **flags):
    """Add a file with these lines, and build. The result of `t`."""
    count = len(list(folder.path.glob("in/*")))
    folder.write({f"in/{count:02}.csv": "\n".join([header, *lines]) + "\n"})
    return folder.build(**flags)["t"]


def failures(result):
    return {check.name: check.failed_rows for check in result.failures}
