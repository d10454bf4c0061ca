"""``python -m hornbeam`` is the ``hornbeam`` command."""

import sys

from hornbeam.cli.main import main

sys.exit(main())
