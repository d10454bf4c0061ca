"""What ``import xgboost`` finds in a process that has inherited ``sys.path`` from a patched one.

This folder is on ``sys.path`` only after ``patch_xgboost``. The metadata beside this file answers tools that ask
``importlib.metadata`` for XGBoost's version.
"""

import sys

from hornbeam.api.patching.patch import patch_xgboost

del sys.modules[__name__]
patch_xgboost()  # it puts the stand-in there, which the import statement then returns
