"""A delimited file whose observations are its columns."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from .._options import Options
from .delimited import DelimitedSection
from .records import Record


def transposed_text(first_row: Record, body: DelimitedSection, options: Options) -> bytes:
    """Comma-separated text with a line for each column."""
    tables, n_bytes = [pa.table([[cell] for cell in first_row], names=body.names)], 0
    for table, _ in body.blocks(body.names, (), 0):
        n_bytes += table.nbytes - 3 * len(table) * table.num_columns  # as written: a separator, not an offset
        options.check_fits_whole(body.span.file, n_bytes, "it is to be transposed")
        tables.append(table)
    lines = []
    for column in pa.concat_tables(tables).itercolumns():
        cells = column.combine_chunks()
        line = _joined(cells)
        if line.count(b",") >= len(cells) or any(mark in line for mark in (b'"', b"\r", b"\n")):
            line = _joined(pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', ""))
        lines.append(line)
    return b"\n".join(lines)


def _joined(cells: pa.Array) -> bytes:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), ",")[0].as_buffer().to_pybytes()
