"""Finds names and values that are distinct in a Spec but were probably meant to be one."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from npl_tf.errors import InputError
from npl_tf.traces.spec import Spec

logger = logging.getLogger("npl_tf")


def check_lookalikes(spec: Spec) -> None:
    """Refuses two encodings of one text. Case and spacing may be meant, so those only warn."""
    for what, values in _vocabularies(spec):
        encodings: dict[str, str] = {}
        spellings: dict[str, str] = {}
        for text in (value for value in values if isinstance(value, str)):
            if (twin := encodings.setdefault(unicodedata.normalize("NFC", text), text)) != text:
                raise InputError(
                    f"{what} include {twin!a} and {text!a}, which are one text in two Unicode "
                    "forms; normalise the file to NFC"
                )
            plain = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")
            # Single letters and signs often differ in nothing else on purpose.
            if len(plain) > 1 and (twin := spellings.setdefault(plain, text)) != text:
                logger.warning("%s include both %r and %r", what, twin, text)
    for field in spec.fields:
        if field.categories and all(map(_is_number_as_text, field.categories)):
            logger.warning("field %r holds numbers in quotes, so it is a category", field.name)


def _is_number_as_text(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"-?\d+(\.\d+)?", value))


def _vocabularies(spec: Spec) -> Iterator[tuple[str, Sequence[Any]]]:
    for part in ("fields", "operations", "programs"):
        yield f"the {part}", [member.name for member in getattr(spec, part)]
    for field in spec.fields:
        yield f"the values of field {field.name!r}", field.categories
    for symbol in (*spec.operations, *spec.programs):
        for slot in symbol.slots:
            yield f"the arguments of {symbol.name!r}", slot
