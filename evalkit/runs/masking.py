"""E-mail addresses in ids, replaced by a digest so that a page can name a row without naming a person."""

import hashlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.runs import arrow

# The look-behind keeps the search linear. "icon@2x.png" is a file name, not an address.
EMAIL = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+@(?!\d(?:\.\d)?x\.)[\w-]+(?:\.[\w-]+)*\.[^\W\d][\w-]*")


def masked(text: str) -> str:
    """`text` with each e-mail address as ``email-`` and 16 hex digits, the same in every run.

    Different addresses stay different, and masking twice changes nothing more.
    """
    return EMAIL.sub(_digest, text) if "@" in text else text


def masked_ids(column: arrow.Column) -> arrow.Column:
    """Apply `masked` to a column of ids. Other ids, nulls and columns of numbers are unchanged."""
    if not arrow.is_text(column.type):
        return column
    if not np.any(arrow.to_numpy(pc.match_substring(column, "@"))):
        return column
    ids = arrow.from_strings([text and masked(text) for text in column.to_pylist()])
    return arrow.chunked(ids) if isinstance(column, pa.ChunkedArray) else ids


def _digest(address: re.Match[str]) -> str:
    return "email-" + hashlib.sha256(address[0].encode(errors="replace")).hexdigest()[:16]
