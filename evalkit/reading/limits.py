"""How large an input may be. Each limit is well above real use, and docs/formats.md states them all."""

from evalkit.errors import InputError

CLASSES = 1_000_000
FRACTIONAL_CLASSES = 1_000  # labels such as 1.5
COLUMNS = 200_000
CELL_BYTES = 16 << 20  # a list of a score a class fits
LABEL_LENGTH = 10_000
MEASUREMENT = 1e70  # so that the variance of squared errors is still finite
NESTING = 100  # of the objects and lists in run.json
SPLITS = 1_000
TEXT_BYTES = 2 << 30  # unpacked: text, JSON, spreadsheets and gzip are held in memory whole
SHEET_CELLS = 50_000_000  # in the rectangle that a sheet's cells span
ARRAY_BYTES = 16 << 30  # one array of an NPZ file, unpacked


def nesting(value: object) -> int:
    """How many levels of dicts and lists a JSON value has."""
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [item for own in containers for item in (own.values() if isinstance(own, dict) else own)]
    return depth


def hold(amount: int, limit: int, what: str, remedy: str) -> None:
    """Refuse an `amount` of `what` that is over `limit`."""
    if amount > limit:
        raise InputError(f"{amount:,} {what} is over the limit of {limit:,}. {remedy}")
