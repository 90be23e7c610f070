"""Number formats: their types, and how one is rounded to another."""
