import os
import subprocess
import sys


def test_load_ext_patches_a_notebook(tmp_path):
    cell = "%load_ext hornbeam\nimport hornbeam, xgboost\nprint(xgboost.Booster is hornbeam.Booster)"
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-m", "IPython", "-c", cell], env=environment, text=True)
    assert printed.strip().endswith("True")
