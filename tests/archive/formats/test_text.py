import gzip
import re

import numpy as np
import pytest

from rtpredict.archive import open_archive
from rtpredict.archive.formats import text, text_rows
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Label
from tests.archive.samples import assert_same, read, saved, table

PLAIN = table().write_csv()
HEADER, BODY = PLAIN.split("\n", 1)
LINES = PLAIN.splitlines()

FORMS = {
    "byte-order mark": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "points only before exponents": PLAIN.replace(",", ";").replace(".", ",").replace(";7,", ";7."),
    "quoted decimal commas": table().write_csv(quote_style="always").replace(".", ","),
    "spaces": PLAIN.replace(",", " , "),
    "titles": 'Shots, as "exported\nTime,12:30\n\n# time, in seconds\n' + PLAIN,
    "a comment that names the columns": "# shot, time, current\n" + PLAIN,
    "NumPy's header": "# " + PLAIN,
    "comments among rows": "\n".join(
        [HEADER, "# first, shot", *LINES[1:31], '# a, "b', *LINES[31:]]
    ),
    "blank rows": "\n".join([HEADER, "", *LINES[1:9], "", "  ", ",,,,,", *LINES[9:], "", ",,,,,"]),
    "units": f"{HEADER}\n,s,A,m^-3,[m],(s)\n{BODY}",
    "capitals": HEADER.upper() + "\n" + BODY,
    "words": HEADER.replace("_", " ").title() + "\n" + BODY,
    "an index": "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(LINES)),
    "pandas' index": table().with_row_index("Unnamed: 0").write_csv(),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "joined files": "\n".join([*LINES[:31], HEADER, *LINES[31:]]),
    "Fortran exponents": PLAIN.replace("e+19", "D+19"),
    "marks for no value": PLAIN.replace(",\n", ",#N/A\n", 3).replace(",\n", ",NaN\n"),
    "a column of remarks": "\n".join(
        line + (',"two,\nlines"' if n else ",remark") for n, line in enumerate(LINES)
    ),
    "Windows-1252": ("Température\n" + PLAIN).encode("cp1252"),
}


def test_a_plain_file_gives_its_numbers(clean):
    assert [shot.label for shot in clean] == [Label(0.31), Label()]
    for shot in clean:
        rows = table().filter(shot=shot.number)
        assert set(shot.signals) == {"ip", "a_minor", "n_e"}
        np.testing.assert_array_equal(shot.time, rows["time"])
        for name, values in shot.signals.items():
            np.testing.assert_array_equal(values, rows[name])


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_is_the_same(form, in_pieces, clean, tmp_path, monkeypatch):
    if in_pieces:
        monkeypatch.setattr(text, "HEAD_LINES", 9)
        monkeypatch.setattr(text_rows, "PIECE_BYTES", 500)
    assert_same(read(saved(tmp_path, FORMS[form])), clean)


def test_compressed_and_oddly_named_files(clean, tmp_path):
    assert_same(read(saved(tmp_path, gzip.compress(PLAIN.encode()), "a.csv.gz")), clean)
    assert_same(read(saved(tmp_path, PLAIN, "[copy] é*.CSV")), clean)
    assert_same(read(saved(tmp_path, table(), "[copy] é*.parquet")), clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "no rows"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (PLAIN.replace("time,", "when,"), "no time column.*columns='time="),
        (PLAIN.replace("816000.5", "about 816000"), "line 3: ip is 'about 816000'"),
        (PLAIN.replace("816000.5", '"816,000.5"'), "line 3: ip is '816,000.5'"),
        (PLAIN.replace("816000.5", "816000,5"), "line 3 has more cells"),
        ("time\tip\n0.01\t816,000\n", "line 2: ip is '816,000'"),
        ("time;ip\n0,01;816.000\n", "line 2: ip is '816.000'.*decimal comma"),
        (PLAIN.replace("11,0.02", ",0.02"), "line 3: shot is empty"),
        (PLAIN.replace("11,0.02", "11.5,0.02"), "line 3: shot is 11.5"),
        (PLAIN.replace("11,0.01", "11,12:00:01"), "line 2: time is '12:00:01'"),
        (PLAIN.replace("816000.5", '"816000.5'), "quotation mark|line 3"),
        ("time,ip,armed\n0.01,1e6,2\n", "armed is 2"),
    ],
)
def test_what_is_ambiguous_gets_a_message(content, message, tmp_path):
    path = saved(tmp_path, content)
    with pytest.raises(InputError, match=f"{re.escape(str(path))}.*({message})"):
        read(path)


def test_a_row_without_a_time_is_reported(tmp_path, caplog):
    first, _ = read(saved(tmp_path, PLAIN.replace("11,0.01", "11,n/a")))
    assert first.time[0] == 0.02
    assert "1 rows have samples but no time" in caplog.text


def test_a_column_of_text_is_no_signal(tmp_path):
    archive = open_archive(saved(tmp_path, "time,ip,mode,Te width\n0.01,1e6,1,2\n0.02,1e6,H,3\n"))
    assert archive.signals == ["ip", "Te_width"]
