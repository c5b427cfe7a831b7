"""Data that has no contract yet: its profile, a suggested contract, and a project around it."""
