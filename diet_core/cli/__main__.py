"""`python -m diet_core.cli`, which is the same as `diet`."""

import sys

from diet_core.cli import main

sys.exit(main())
