"""The cache of machine code is stamped with every loop, since a loop holds its callees from other files."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import riskmin

CALLEE = "from riskmin._jit import jit\n@jit()\ndef _answer():\n    return {}\n"
CALLER = """
from riskmin._jit import jit
from riskmin._loops.callee import _answer
@jit()
def answer():
    return _answer()
"""


def test_a_change_to_a_callee_alone_compiles_its_caller_again(tmp_path):
    loops = tmp_path / "riskmin" / "_loops"
    loops.mkdir(parents=True)
    (loops.parent / "__init__.py").touch()
    shutil.copy(Path(riskmin.__file__).parent / "_jit.py", loops.parent)
    (loops / "caller.py").write_text(CALLER)
    command = [sys.executable, "-c", "from riskmin._loops.caller import answer; print(answer())"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for answer in (1, 22):
        (loops / "callee.py").write_text(CALLEE.format(answer))
        run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert int(run.stdout) == answer
        assert list(tmp_path.rglob("*.nbi"))
