"""Checks that turn a mistake in a plug-in class into one `InputError` that names the plug-in."""

import contextlib
from collections.abc import Iterator

from jointloop.errors import InputError, JointloopError, join_names


def check_plugin_class(label: str, plugin: object, interface: type) -> None:
    """Raise an `InputError` unless `plugin` is a subclass of `interface` that implements every abstract method.

    `label` names the plug-in in the message, as in "the driver 'my-arm'".
    """
    if not (isinstance(plugin, type) and issubclass(plugin, interface)):
        raise InputError(f"{label} must be a subclass of jointloop.api.{interface.__name__}, but is {plugin!r}")
    if missing_methods := sorted(getattr(plugin, "__abstractmethods__", ())):
        raise InputError(f"{label} does not implement {join_names(missing_methods)}")


@contextlib.contextmanager
def convert_plugin_errors(label: str, method_name: str) -> Iterator[None]:
    """Raise an `InputError` in place of an unexpected exception from the plug-in's method `method_name`."""
    try:
        yield
    except JointloopError:
        raise
    except Exception as error:  # the plug-in's code can raise anything
        reason = " ".join(str(error).split())
        raise InputError(f"{label} failed in {method_name}(): {type(error).__name__}: {reason}") from error
