import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("manual.py")


@pytest.mark.system
def test_a_program_written_from_the_first_manual_still_works():
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    done = subprocess.run([sys.executable, PROGRAM], cwd=PROGRAM.parents[2], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
