from merope.toolkit.cleaner import *  # noqa: F403
