"""Times and money, as a person reads them."""


def duration(milliseconds: float | None) -> str:
    seconds = (milliseconds or 0) / 1000
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"${amount:.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.4f}"
