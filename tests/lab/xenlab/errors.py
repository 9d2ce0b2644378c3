class LabError(Exception):
    """The lab could not do what a scenario asked."""
