import gzip

import pyarrow as pa
import pyarrow.parquet
import pytest

from gdbembed import InputError
from gdbembed.edgelist import read_edges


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


def test_columns_by_position_and_nulls(tmp_path):
    assert read(tmp_path, "2B,410,AER,\\N,KZN\n2B,410,KZN,9,\\N\n", "3", "5") == [("AER", "KZN"), ("KZN", None)]
    pyarrow.parquet.write_table(pa.table({"x": [0], "a": [1], "b": [2]}), tmp_path / "e.parquet")
    assert read_edges(tmp_path / "e.parquet", "b", "2").to_pylist() == [{"src": 2, "dst": 1}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("package,needs\ncurl,libc\n", "--header or --no-header"),
        ("a,b,c\n1,2,3\n", "--src and --dst"),
        ("src,dst\n1,2\n3,4\n5,6,7\n", "5,6,7"),
        ("1 2\n3 4\n5\n", "'5'"),
        ("", "no edges"),
        ("src,dst\n", "no edges"),
        ("1\n2\n", "two columns"),
        ("src,dst\né,a\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_an_unclear_file_gets_a_message(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)
