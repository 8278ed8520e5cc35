"""Users' text, made safe to show."""

import unicodedata

# Invisible, but part of ordinary spelling: joiners, direction marks and breaks within words.
_SPELLING = frozenset("\u00ad\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u2060")


def printable(text: str) -> str:
    """One line, in which a user's names cannot act as terminal controls."""
    return "".join(c if _is_ordinary(c) else ascii(c)[1:-1] for c in text)


def _is_ordinary(character: str) -> bool:
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in _SPELLING
