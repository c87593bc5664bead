import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.services.spreadsheet import csv_chunks


def test_formulas_become_text_and_other_ids_stay(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "+x", "-x", "-5", "0150", 'a,"b"\nc']
    pq.write_table(pa.table({"=id": ids, "mean": [-1.5] * len(ids)}), tmp_path / "f.parquet")
    text = b"".join(csv_chunks(str(tmp_path / "f.parquet"))).decode()
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["'=id", "mean"]
    assert rows == [[text, "-1.5"] for text in ("'=1+1", "'@SUM(A1)", "'+x", "'-x", "-5", "0150", 'a,"b"\nc')]
