"""`python -m riskmin.cli`."""

import sys

from riskmin.cli import main

if __name__ == "__main__":
    sys.exit(main())
