"""The gate of a table that grows: find its batch, judge the table as it would be, and patch it."""
