"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """One line, in which a user's names cannot act as terminal controls."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
