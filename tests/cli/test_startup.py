"""What the command's own process loads."""

import subprocess
import sys


def printed_by(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]


def test_a_default_fit_is_saved_without_loading_scipys_statistics(tmp_path):
    script = (
        "import sys; from riskmin.cli import main; assert main() == 0\n"
        "print([name for name in sys.modules if name.startswith(('scipy.stats.', 'sklearn.metrics'))])"
    )
    assert printed_by(script, "fit", "--example", "diabetes", "--out", tmp_path / "model.riskmin") == "[]"


def test_the_postponed_module_answers_every_kind_of_import_from_several_threads():
    script = """
from concurrent.futures import ThreadPoolExecutor
from riskmin.cli.startup import prepare_process
prepare_process()
import scipy.stats
from scipy import stats

def of_a_submodule():
    from scipy.stats.mstats import gmean
    return gmean([1, 4])

def by_name():
    from scipy.stats import rankdata
    return rankdata([3, 5])[1]

ways = [of_a_submodule, by_name, lambda: stats.norm.cdf(0), lambda: scipy.stats.iqr([0, 1, 2])]
print([float(each) for each in ThreadPoolExecutor(4).map(lambda way: way(), ways)])
"""
    assert printed_by(script) == "[2.0, 2.0, 0.5, 1.0]"
