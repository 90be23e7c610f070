"""How large a tensor this machine can hold."""

import os


def require_room(size_bytes: int) -> None:
    """Refuses at once what would only fail, or swap, after a long wait."""
    if not hasattr(os, "sysconf"):  # Windows has none.
        return
    limit_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
    if size_bytes > limit_bytes:
        raise ValueError(
            f"a tensor of {size_bytes / 2**30:.1f} GiB is over the limit of "
            f"{limit_bytes / 2**30:.1f} GiB, a quarter of this machine's memory; a timing-only run "
            "needs no data"
        )
