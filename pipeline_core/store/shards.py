"""Sets of synthetic pictures with their exact transforms, as folders of Parquet files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline_core.errors import FormatError
from pipeline_core.files import require_format
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import decode

FORMAT = 1
FORMAT_KEY = b"planemark.format"
SCHEMA = pa.schema(
    [
        pa.field("image", pa.binary(), nullable=False),
        pa.field("target", pa.string()),
        pa.field("image_from_target", pa.list_(pa.float64())),
        pa.field("blur_px", pa.float64()),
        pa.field("lost", pa.float64()),
    ],
    metadata={FORMAT_KEY: str(FORMAT)},
)


@dataclass(frozen=True)
class Row:
    """A picture that shows one target, or none."""

    encoded: bytes
    target: str | None = None
    image_from_target: Array | None = None
    # Of a scene: the deviation of its blur, and the share of its target that is worn or hidden.
    blur_px: float | None = None
    lost: float | None = None

    @property
    def image(self) -> Array:
        return decode(self.encoded)


def shard_bytes(rows: Sequence[Row], more: Mapping[str, Sequence[Any]] | None = None) -> bytes:
    transforms = [
        None if r.image_from_target is None else r.image_from_target.ravel() for r in rows
    ]
    flaws = [r.blur_px for r in rows], [r.lost for r in rows]
    table = pa.table(
        [[r.encoded for r in rows], [r.target for r in rows], transforms, *flaws], schema=SCHEMA
    )
    for name, values in (more or {}).items():
        table = table.append_column(name, pa.array(values))
    sink = pa.BufferOutputStream()
    # The pictures are compressed already.
    pq.write_table(
        table,
        sink,
        compression="none",
        use_dictionary=["target"],
        write_statistics=["target"],
        write_page_checksum=True,
    )
    return bytes(sink.getvalue())


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"{index:05}.parquet"


def read_rows(folder: Path) -> Iterator[Row]:
    return map(row_of, read_records(folder))


def row_of(record: Mapping[str, Any]) -> Row:
    transform = record["image_from_target"] and np.reshape(record["image_from_target"], (3, 3))
    flaws = record.get("blur_px"), record.get("lost")
    return Row(record["image"], record["target"], transform, *flaws)


def read_records(folder: Path) -> Iterator[dict[str, Any]]:
    """In order, holding one shard at a time."""
    if not folder.is_dir():
        raise FormatError(f"{folder} is missing. Run `dvc repro synthesize` or `dvc pull`.")
    for path in sorted(folder.glob("*.parquet")):
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as shard:
                require_format(path, int((shard.schema_arrow.metadata or {})[FORMAT_KEY]), FORMAT)
                records = shard.read(use_threads=False).to_pylist()
        except (pa.ArrowException, OSError, KeyError) as error:
            raise FormatError(
                f"{path} is not a whole shard: {error}. Run `dvc checkout --force` to restore it."
            ) from error
        yield from records
