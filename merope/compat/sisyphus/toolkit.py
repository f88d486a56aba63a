from merope.toolkit import *  # noqa: F403
