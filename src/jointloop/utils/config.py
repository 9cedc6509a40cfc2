"""The base class of every configuration and stored record."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from jointloop.errors import InputError

_MAX_REPORTED_ERRORS = 3


class FrozenConfig(BaseModel):
    """An immutable, typed record that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, content: Any, source: object) -> Self:
        """Validate a mapping or JSON text. On failure, raise an `InputError` that names `source` and the keys."""
        try:
            if isinstance(content, str):
                return cls.model_validate_json(content)
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source}: {_describe_validation_error(error)}") from error

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy in which the fields named in `changes` are replaced."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.parse(fields | changes, type(self).__name__.lower())


def _describe_validation_error(error: ValidationError) -> str:
    messages = []
    for details in error.errors()[:_MAX_REPORTED_ERRORS]:
        key = ".".join(map(str, details["loc"]))
        is_unknown_key = details["type"] == "extra_forbidden"
        reason = "unknown key" if is_unknown_key else details["msg"].removeprefix("Value error, ")
        messages.append(f"{key}: {reason}" if key else reason)
    return "; ".join(messages)
