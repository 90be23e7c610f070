"""A Profile, and the views of it: text, HTML, traces and CSV."""
