"""The one exception that stands for a mistake the user can mend."""


class StanceMoEError(ValueError):
    """Names the cause and the fix in a line or two. The command line prints it without a traceback."""
