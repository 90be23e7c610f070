"""What pictures do differently in a notebook."""

import sys


def show(picture: object) -> None:
    """Draws in a notebook, and prints the text form elsewhere."""
    if "ipykernel" in sys.modules:
        sys.modules["IPython.display"].display(picture)
    else:
        print(picture)
