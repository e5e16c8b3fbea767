"""The error for a mistake that the user can mend."""


class InputError(ValueError):
    """A bad file, setting or argument. The command line prints it as one line and exits with status 2."""
