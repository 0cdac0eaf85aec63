"""Files of rows, as other programs write them, and a look at what a dry run made of one."""

import csv
import io

import openpyxl
import pyarrow
import pyarrow.parquet


def table(*rows):
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue().encode()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Part {index + 1}")  # After the first, which stays empty.
        for row in rows:
            sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def parquet(rows, metadata=None, **options):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata), out, **options)
    return out.getvalue()


def turns(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": content} for i, content in enumerate(contents)]


def parts(report, trained):
    return [part["text"] for part in report["sample"]["parts"] if part["trained"] == trained]


def warning_about(report, words):
    """The one that has these words."""
    [warning] = [each for each in report["warnings"] if words in each]
    return warning
