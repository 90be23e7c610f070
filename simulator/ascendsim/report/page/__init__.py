"""The HTML views. Python works out the figures, templates set them, and scripts add the zoom."""
