import os
import sys

if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # run as a script, as workers are: our modules must not hide a recipe's

    from merope.cli import main

    sys.exit(main())
