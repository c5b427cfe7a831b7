"""The ways in which a table grows. Each turns an audited batch into rows to remove and rows to add."""
