"""The one error that is shown to users as a single line."""


class InputError(Exception):
    """A wrong flag, setting, kubeconfig or file."""
