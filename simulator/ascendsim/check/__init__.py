"""The checks: races, undefined data, and what a kernel leaves behind."""
