import sys

from merope.cli import main

sys.exit(main())
