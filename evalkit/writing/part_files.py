"""Write, move and measure the Parquet files of a run."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.files import atomic

GROUP_BYTES = 1 << 23  # in a row group, which is what a reader must go through to get one row


def write_part(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(exist_ok=True)
    flat = [column.name for column in table.schema if not pa.types.is_nested(column.type)]
    repetitive = [name for name in flat if name != "id" and not pa.types.is_floating(table[name].type)]
    with atomic(path) as scratch, scratch.open("wb") as file:
        pq.write_table(
            table,
            file,
            row_group_size=max(GROUP_BYTES * len(table) // max(table.nbytes, 1), 1),
            use_dictionary=repetitive,
            write_statistics=flat,
            write_page_checksum=True,
        )


def retire_part(path: Path, earlier: Path | None) -> None:
    """Move a part to the folder `earlier`, or delete it without one. Another rank may have done so already."""
    with suppress(FileNotFoundError):
        if earlier is None:
            path.unlink()
        else:
            earlier.mkdir(exist_ok=True)
            path.replace(earlier / path.name)


def part_sizes(paths: Iterable[Path]) -> dict[str, int]:
    """Bytes by path from the run, as a status lists them."""
    return {f"{path.parent.name}/{path.name}": path.stat().st_size for path in paths}
