class Error(Exception):
    """A fault, with sculler's own message."""


class ScoreWarning(UserWarning):
    """The rows look unlike those that the model was trained on."""
