import gzip
from contextlib import suppress
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdbembed import InputError
from gdbembed.graph.io.edgelist import read_edges


def read(tmp_path, content, *args, name="edges.txt", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [tuple(row.values()) for row in read_edges(tmp_path / name, *args, **options).to_pylist()]


@pytest.mark.parametrize(
    "content",
    [
        "src,dst\n1,2\n2,30\n",
        "\ufeffSource;Target\r\n1;2\r\n\r\n2;30",
        "weight,to,from\n5,2,1\n5,30,2\n",
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t30\n",
        "% asym unweighted\n% 2 3 3\n1 2 \n2   30 \n",
        "1, 2\n2, 30\n",
        'My edges\n\n"parent","child"\n"1","2"\n"2","30"\n,\n',
        "sep=;\nsrc;dst;\n1;2;\n2;30;\n",
        "1|2|x\n2|30|y\n",
        "1,2\r\n2,30\n",
        "1 2\n2\t30\n",
        "src,dst\n1,2.0\n2,30.0\n",
        "1\t2\n# the rest\tfollows\n2\t30\n",
        "from;to;share\n1;2;0,5\n2;30;1,25\n",
        ",0,1\n0,1,2\n1,2,30\n",
        '"","a","b"\n"1",1,2\n"2",2,30\n',
        "1 2 {}\n2 30 {'weight': 3, 'colour': 'red'}\n",
        "1,2,{'w': 1, 'c': 2}\n2,30,{}\n",
        "%%MatrixMarket matrix coordinate real general\n%made up\n30 30 2\n1 2 1.5\n2 30 0.5\n",
        "Edges,of 2024,\nsrc,dst,note\n1,2,\nsrc,dst,note\n2,30,\n",
        'src,dst,note\n1,2,"two\n\nlines, ""quoted"""\n2,30,one\n',
    ],
)
def test_the_same_edges_however_they_are_saved(tmp_path, content):
    assert read(tmp_path, content) == [(1, 2), (2, 30)]
    assert read(tmp_path, gzip.compress(content.encode()), name="edges.txt.gz") == [(1, 2), (2, 30)]


def test_keys_keep_their_spelling(tmp_path):
    assert read(tmp_path, "src,dst\n007,7\n7.0,NA\n") == [("007", "7"), ("7.0", "NA")]
    assert read(tmp_path, 'src,dst\n"a, b",#ai\n#ai,é\n') == [("a, b", "#ai"), ("#ai", "é")]
    assert read(tmp_path, f"{2**63 - 1},1\n") == [(2**63 - 1, 1)]
    assert read(tmp_path, f"{2**63},1\n") == [(str(2**63), "1")]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "odd", [{40: '"Big bolt'}, {40: '"Big', 45: 'pipe 12"'}, {2500: '"Blue" Cafe', 9: "Blue Cafe"}]
)
def test_a_stray_quote_swallows_no_row_and_merges_no_key(tmp_path, separator, odd):
    edges = [(f"s{i}", odd.get(i, f"p{i}")) for i in range(3000)]
    assert read(tmp_path, "".join(f"{a}{separator}{b}\n" for a, b in [("src", "dst"), *edges])) == edges


def test_quotes_are_read_wherever_they_first_appear(tmp_path):
    assert read(tmp_path, "src,dst\n" + "a,b\n" * 30_000 + '"a","b, c"\n')[-1] == ("a", "b, c")
    assert read(tmp_path, "src,dst\n'a',a\n'b c',d\n") == [("'a'", "a"), ("'b c'", "d")]
    assert read(tmp_path, '"New  York"   Reno\nReno\t"New  York"\n') == [("New  York", "Reno"), ("Reno", "New  York")]


def test_commas_within_keys_that_spaces_separate(tmp_path):
    assert read(tmp_path, "(0,0) (0,1)\n(0,1) (0,0)\n") == [("(0,0)", "(0,1)"), ("(0,1)", "(0,0)")]
    assert read(tmp_path, "a b 0,5\nb a 1,5\n", delimiter=" ") == [("a", "b"), ("b", "a")]
    assert read(tmp_path, "New York,Los Angeles\nLos Angeles,New York\n")[0] == ("New York", "Los Angeles")


def test_commas_within_keys_that_tabs_or_commas_separate(tmp_path):
    edges = [("Doe, J", "Poe, E"), ("Poe, E", "Doe, J")]
    assert read(tmp_path, "Doe, J\tPoe, E\nPoe, E\tDoe, J\n") == edges
    assert read(tmp_path, 'src, dst\n"Doe, J", Al\nAl, "Doe, J"\nAl, Bo\n')[:2] == [("Doe, J", "Al"), ("Al", "Doe, J")]


def test_another_encoding_is_read_once_it_is_named(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        assert read(tmp_path, "src,dst\né,€\n".encode(encoding), encoding=encoding) == [("é", "€")]


@given(st.lists(st.lists(st.text("ab #%,;|\t\"'{}\\", min_size=1, max_size=5), min_size=2, max_size=2), min_size=1))
def test_an_import_has_as_many_rows_as_the_file_or_fails(tmp_path_factory, rows):
    lines = ["x" + "\t".join(row) for row in rows]
    with suppress(InputError):
        assert len(read(tmp_path_factory.mktemp("edges"), "\n".join(["src\tdst", *lines]))) == len(lines)


def test_columns_by_position_and_nulls(tmp_path):
    assert read(tmp_path, "2B,410,AER,\\N,KZN\n2B,410,KZN,9,\\N\n", "3", "5") == [("AER", "KZN"), ("KZN", None)]
    pyarrow.parquet.write_table(pa.table({"x": [0], "a": [1], "b": [2]}), tmp_path / "e.parquet")
    assert read_edges(tmp_path / "e.parquet", "b", "2").to_pylist() == [{"src": 2, "dst": 1}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("package,needs\ncurl,libc\n", "--header or --no-header"),
        ("a,b,c\n1,2,3\n", "--src and --dst"),
        ("src,dst\n1,2\n3,4\n5,6,7\n", "5.*6.*7"),
        ("src,dst\n1,2\n3,4,9\n5,6\n7,8\n8,9\n", "3,4,9"),
        ("1 2\n3 4\n5\n", "'5'"),
        ("1,2\n3,4,5\n6,7,8\n9,10,11\n", "'1,2'"),
        ("ann\tknows\tbob\nbob\tlikes\tcat\nann\tlikes\tcat\n", "--src 1 --dst 3"),
        ("5 0 6\n6 0 7\n7 1 8\n8 1 5\n", "--src 1 --dst 3"),
        ("0,10,20\n1,20,30\n2,30,10\n", "--src 2 --dst 3"),
        ("0,1\n10,20\n20,30\n", "--header or --no-header"),
        ("a b 0,5\nb c 1,5\n", "--delimiter"),
        ('src,dst\na,"b\nc"\n', "several lines"),
        ("%%MatrixMarket matrix coordinate pattern general\n4 4 3\n1 2\n2 3\n", "2 entries"),
        ("", "no edges"),
        ("src,dst\n", "no edges"),
        ("1\n2\n", "two columns"),
        ("src,dst\né,a\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_an_unclear_file_gets_a_message(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("2024-03-04", "2024-12-25", {}),
        ("04/03/2024", "25/12/2024", {}),
        ("3/4/2024", "12/25/2024", {}),
        ("3/4/24", "12/25/24", {}),
        ("4 Mar 2024", "25-Dec-2024", {}),
        ('"March 4, 2024"', '"Dec 25, 2024"', {}),
        ("04.03.24", "25.12.24", {"time_format": "dmy"}),
        ("20240304", "20241225", {"time_format": "%Y%m%d"}),
    ],
)
def test_the_same_dates_however_they_are_written(tmp_path, first, second, options):
    rows = read(tmp_path, f"1,2,{first},NA\n2,30,{second},2\n", time="3", weight="4", **options)
    assert rows == [(1, 2, date(2024, 3, 4), None), (2, 30, date(2024, 12, 25), 2)]


def test_times_of_day_and_zones_are_kept(tmp_path):
    assert read(tmp_path, "src,dst,t\n1,2,12/25/2024 1:05 PM\n", time="t")[0][2] == datetime(2024, 12, 25, 13, 5)
    assert read(tmp_path, "src,dst,t\n1,2,2024-12-25T13:05:00+01:00\n", time="t")[0][2].timestamp() == 1735128300


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        ("03/04/2024", {"time": "x"}, "03 April 2024 or 04 March 2024. Give --time-format dmy or --time-format mdy"),
        ("soon", {"time": "x"}, "time 'x' must hold .* has 'soon'"),
        ("2024-01-02", {"time": "x", "time_format": "%Q"}, "--time-format takes"),
        ('"1,500"', {"weight": "x"}, "weight 'x' must hold numbers, and has '1,500'"),
        ("inf", {"weight": "x"}, "weight 'x' must be finite"),
        ("1", {"weight": "x", "time": "3"}, "--time and --weight name the same column"),
    ],
)
def test_an_unclear_time_or_weight_is_a_question(tmp_path, value, options, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, f"src,dst,x\n1,2,{value}\n", **options)
