"""Frozen, documented, validated dataclasses: channels, task options and training configs."""

import dataclasses
import functools
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from marl_comm.core.support.errors import unknown

T = TypeVar("T")
Mark = Literal["training_aid", "shapes_actors", "of_update", "one_run"]


def setting(
    default: T,
    doc: str,
    *,
    training_aid: bool = False,
    yields_to: str | None = None,
    shapes_actors: bool = False,
    of_update: bool = False,
    one_run: bool = False,
    search: tuple[float, float] | list[Any] | None = None,
    **bounds: float,
) -> T:
    """A field of a `Settings` class.

    Args:
        training_aid: This task option changes training and never scoring, which uses `default`.
            A preset may set no other option.
        yields_to: An option that this aid would undo. Where the user gives that option, neither
            a preset nor a start sets the aid.
        shapes_actors: Saved weights mean what they did only under the same value.
        of_update: A baseline's value is tuned for its update, and is not used under another.
        one_run: A run that starts from this one does not take the value over.
        search: What `tune` may try: numbers from `(low, high)`, or a list of values.
        bounds: Any of `ge`, `gt`, `le` and `lt`.
    """
    marks = {"training_aid": training_aid, "shapes_actors": shapes_actors, "one_run": one_run}
    metadata = {"doc": doc, "bounds": bounds, "yields_to": yields_to, "of_update": of_update}
    is_range = isinstance(search, tuple) and len(search) == 2 and search[0] < search[1]
    if not (search is None or is_range or (isinstance(search, list) and search)):
        raise TypeError(f"search is a range, (low, high), or a list of values; not {search!r}")
    return dataclasses.field(default=default, metadata=metadata | marks | {"search": search})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks each field against its annotation and bounds, then the whole with `check`."""

    noun: ClassVar[str] = "setting"  # what an error calls one field

    def __new__(cls, *args: Any, **values: Any) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        for name in values:
            if name not in names:
                raise TypeError(unknown(cls.noun, name, names))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not field.default:
                object.__setattr__(self, field.name, validated(type(self), field.name, value))
        self.check()

    def check(self) -> None:
        """Raise `ValueError` if the fields, each valid, make no sense together."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return type(self)(**{**self.as_dict(), **changes})

    def as_dict(self) -> dict[str, Any]:
        """Every field by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def changed(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        return {name: value for name, value in self.as_dict().items() if value != defaults[name]}

    @classmethod
    def docs(cls) -> Mapping[str, str]:
        """Each field's description. A subclass that only changes a default inherits it."""
        return {field.name: _metadata(cls, field.name)["doc"] for field in dataclasses.fields(cls)}

    @classmethod
    def bounds(cls, name: str) -> Mapping[str, float]:
        """One field's limits, as `setting` was given them."""
        return _metadata(cls, name)["bounds"]

    @classmethod
    def search(cls, name: str) -> tuple[float, float] | list[Any] | None:
        """What `tune` may try for one field."""
        return _metadata(cls, name).get("search")

    @classmethod
    def yields_to(cls, name: str) -> str | None:
        """The option before which this training aid gives way, if any."""
        return _metadata(cls, name).get("yields_to")

    @classmethod
    def marked(cls, mark: Mark) -> dict[str, Any]:
        """The fields that `setting` gave this mark, each with the default that it first had."""
        return {
            field.name: field.default
            for base in cls.__mro__
            for field in vars(base).get("__dataclass_fields__", {}).values()
            if field.metadata.get(mark)
        }


def _metadata(cls: type, name: str) -> Mapping[str, Any]:
    for base in cls.__mro__:
        field = getattr(base, "__dataclass_fields__", {}).get(name)
        if field is not None and field.metadata:
            return field.metadata
    return {"doc": "", "bounds": {}}


@functools.cache
def _hint(cls: type, name: str) -> Any:
    return typing.get_type_hints(cls)[name]


@functools.cache
def _adapter(cls: type, name: str) -> Any:
    import pydantic  # slow to import, and defaults never need it

    bounds = pydantic.Field(**_metadata(cls, name)["bounds"])
    bounded: Any = Annotated[_hint(cls, name), bounds]
    return pydantic.TypeAdapter(bounded, config=pydantic.ConfigDict(allow_inf_nan=False))


def validated(cls: Any, name: str, value: object) -> object:
    """`value` as the field `name` of `cls` holds it, or an error that names the field."""
    hint = _hint(cls, name)
    if isinstance(value, int) and typing.get_origin(hint) is tuple:
        value = (value,)  # a flag cannot tell one number from a list of one
    if isinstance(value, str | None) and hint == tuple[str, ...]:
        value = tuple(word.strip() for word in value.split(",")) if value else ()
    if value is None and "none" in typing.get_args(hint):
        value = "none"  # nor the choice "none" from no value
    try:
        result = _adapter(cls, name).validate_python(value)
    except ValueError as error:
        problem = error.errors()[0]  # type: ignore[attr-defined]
        kind = TypeError if problem["type"].endswith("_type") else ValueError
        reason = problem["msg"].removeprefix("Input ")
        raise kind(f"{cls.noun} {name} {reason}, not {value!r}") from None
    if isinstance(value, bool) and not isinstance(result, bool):
        raise TypeError(f"{cls.noun} {name} should be a number, not {value!r}")
    return result
