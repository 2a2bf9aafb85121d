import io

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from riskmin import RiskminError
from riskmin.io.libsvm import is_libsvm, read_libsvm


@pytest.mark.parametrize("zero_based", [False, True])
def test_it_reads_what_scikit_learn_writes(zero_based):
    X = scipy.sparse.random(50, 12, density=0.3, random_state=0).toarray()
    y, file = np.arange(50) % 3, io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based, comment="made up", query_id=np.arange(50) // 5)
    assert is_libsvm(file.getvalue())
    read = read_libsvm(file.getvalue())
    assert read.extent() == (int(not zero_based), 12)
    np.testing.assert_allclose(read.matrix(*read.extent(), []).toarray(), X, rtol=1e-14)
    assert read.table.frame["label"].to_list() == list(map(str, y))
    assert read.table.frame["qid"][-1] == "9"


def test_comments_line_ends_and_absent_parts():
    text = b"# head\r\n-1\r\n\r\n+1 qid:3 3:2\t1:1e-1 # 9:9\r\n2:5\r"
    assert is_libsvm(text)
    read = read_libsvm(text)
    assert read.matrix(1, 4, []).toarray().tolist() == [[0, 0, 0, 0], [0.1, 0, 2, 0], [0, 5, 0, 0]]
    assert read.table.frame["label"].to_list() == ["-1", "+1", ""]


def test_the_extent_of_training_is_kept():
    extent, notes = read_libsvm(b"1 0:1 2:5\n").extent(), []
    assert read_libsvm(b"1 2:5 7:1 9:1\n").matrix(*extent, notes).toarray().tolist() == [[0, 0, 5]]
    assert "Ignored 2 features" in notes[0]
    with pytest.raises(RiskminError, match="counts features from 1, but line 1 has index 0"):
        read_libsvm(b"1 0:1\n").matrix(1, 3, [])


def test_several_labels_are_not_read_as_a_decimal():
    with pytest.raises(RiskminError, match="several labels on line 1"):
        read_libsvm(b"1,2 1:1\n")


@pytest.mark.parametrize("pair", ["3000000000:1", "-1:1", "2:nan", "2:x", "2", "1.5:1", "2:1:1", "1:2"])
def test_a_bad_pair_is_refused_with_its_line(pair):
    with pytest.raises(RiskminError, match="line 2"):
        read_libsvm(f"1 1:1\n0 1:1 {pair}\n".encode())


@pytest.mark.parametrize(
    "text", [b"time value\n1 12:30\n", b"a,b\n1,2\n", b"Exported 12:30:01\na,b\n", b"1\n2\n"]
)
def test_tables_are_not_taken_for_it(text):
    assert not is_libsvm(text)
