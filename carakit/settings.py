"""Typed settings, whose errors name the key and what it allows."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from carakit.errors import SettingsError


class Typed(str):
    """A YAML value as it was typed. Where a number is wanted it stands for its `value`, and elsewhere for itself."""

    value: object

    def __repr__(self) -> str:
        return str(self)


def _not_a_switch(value: object) -> object:
    value = value.value if isinstance(value, Typed) else value
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _fraction(value: object) -> object:
    if isinstance(number := getattr(value, "value", value), int | float) and not 0 <= number <= 1:
        raise ValueError("must be a fraction from 0 to 1, such as 0.1 for 10%")
    return value


def _no_repeats(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("must list at least one value")
    if len(set(values)) < len(values):
        raise ValueError("must not list a value twice")
    return values


T = TypeVar("T")
Several = Annotated[tuple[T, ...], AfterValidator(_no_repeats)]
Name = Annotated[
    str, Field(min_length=1), BeforeValidator(lambda given: str(given) if isinstance(given, int | float) else given)
]
"""A label, column or keyword, which Python code may give as a number."""
_NUMBER = BeforeValidator(_not_a_switch)
Count = Annotated[int, Field(ge=1), _NUMBER]
Whole = Annotated[int, Field(ge=0), _NUMBER]
Rows = Annotated[Count | None, BeforeValidator(lambda given: None if given == "all" else given)]
"""Most rows. None, or "all", is no limit."""
OwnRows = Annotated[Count | None, BeforeValidator(lambda given: 10**12 if given == "all" else given)]
"""The same, where None takes the victims' limit."""
Seed = Annotated[int, Field(ge=0, lt=2**32), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
Fraction = Annotated[float, Field(ge=0, le=1), _NUMBER, BeforeValidator(_fraction)]


def unless(default: Any) -> Any:
    """A setting that a dump leaves out while it has this default, so that stored work without it keeps its key."""
    return Field(default, exclude_if=lambda value: value == default)


class Settings(BaseModel):
    """A frozen group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, list(cls.model_fields)))
        return given

    @classmethod
    def parse(cls, given: Any, where: str = "") -> Self:
        """Validate `given`. `where` is put before each key's path in the error."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise SettingsError("\n".join(_explain(error, where))) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some settings changed."""
        return self.parse(self.model_dump() | changes)


class Named(Settings):
    """A model with its settings. A name alone will do."""

    name: Annotated[str, Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


S = TypeVar("S", bound=Settings)


def layered(kind: type[S], *layers: Settings | None) -> S:
    """The keys of `kind` that the layers set. A later layer wins."""
    own = [(key, layer) for layer in layers if layer for key in layer.model_fields_set if key in kind.model_fields]
    return kind.parse({key: getattr(layer, key) for key, layer in own})


def checked(name: str, value: Any, kind: Any) -> Any:
    """Validate one argument as one of the types above."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise SettingsError("\n".join(_explain(error, name))) from None


def short(model: str) -> str:
    """A model's name without its owner or folder."""
    return model.rstrip("/").rpartition("/")[2]


def unknown(what: str, given: object, allowed: list[str]) -> str:
    """Say that `given` is not among `allowed`, with the likeliest meaning."""
    close = get_close_matches(str(given).lower(), allowed, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return f"unknown {what} {given!r}{hint}; allowed: {', '.join(allowed)}"


def _explain(error: ValidationError, where: str) -> Iterator[str]:
    problems = error.errors()
    for problem in problems:
        location = problem["loc"]
        # A list whose only item is bad is also reported as too short, which would mislead.
        if any(p["loc"] != location and p["loc"][: len(location)] == location for p in problems):
            continue
        path = where + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        message = message.replace("valid tuple", "list, such as [a, b]").replace("valid dictionary", "mapping")
        if problem["type"] == "missing":
            message = "this key is required"
        elif not isinstance(problem["input"], Mapping):
            message += f" (got {problem['input']!r})"
        yield f"{path.lstrip('.')}: {message}" if path else message
