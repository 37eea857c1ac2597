"""The parts that a run is made of: frozen groups of typed settings, found by name."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Generic, TypeVar, dataclass_transform, get_type_hints

from raycl.errors import InputError, suggest

Scalar = bool | int | float | str | None


def setting(*, default: Any, help: str, later: bool = False, **bounds: float | str) -> Any:
    """A setting with a line of help and pydantic's bounds (`ge`, `gt`, `le`, `lt`, `pattern`).

    `later` promises that it has no effect before the first task's training ends, so that runs which differ
    only in such settings train that task once.
    """
    return dataclasses.field(default=default, metadata={"help": help, "later": later, "bounds": bounds})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(setting,))
class Component:
    """Every subclass is a frozen dataclass, and its fields are keys in sweep files."""

    name: ClassVar[str] = ""
    # Part of each run's id. Raise it when a change alters results by more than rounding.
    revision: ClassVar[int | str] = 1
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def settings(self) -> dict[str, Scalar]:
        """The settings that can change a result."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def parse(cls, key: str, value: Scalar) -> Scalar:
        """A value as typed by a user, as its setting's type. Raises ValueError with the cause."""
        from pydantic import ValidationError

        try:
            parsed: Scalar = _validator(cls, key)(value)
        except ValidationError as error:
            cause = error.errors()[0]
            if cause["type"] == "string_pattern_mismatch":
                raise ValueError(f"expected {cls.__dataclass_fields__[key].metadata['help']}") from None
            raise ValueError(re.sub(r"^Input |, unable to parse.*", "", cause["msg"])) from None
        return parsed


@functools.cache
def _validator(cls: type[Component], key: str) -> Callable[[Scalar], Any]:
    from pydantic import ConfigDict, Field, TypeAdapter

    bounds = Field(**cls.__dataclass_fields__[key].metadata.get("bounds", {}))
    kind: Any = Annotated[get_type_hints(cls)[key], bounds]
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python


def fold(name: str) -> str:
    """A name without case or punctuation, so that `A-GEM` is `agem` and `MoF_Ring` is `mof-ring`."""
    return re.sub(r"[\s_-]", "", name).casefold()


C = TypeVar("C", bound=Component)


class Registry(Mapping[str, type[C]], Generic[C]):
    """The components of one kind. Called with a name, it is the decorator that adds one."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._classes: dict[str, type[C]] = {}

    def __call__(self, name: str) -> Callable[[type[C]], type[C]]:
        def register(cls: type[C]) -> type[C]:
            if name in self:
                raise InputError(f"the {self.kind} name {name!r} is in use")
            cls.name = name
            self._classes[fold(name)] = cls
            return cls

        return register

    def find(self, name: str) -> type[C]:
        if name not in self:
            raise InputError(f"unknown {self.kind} {name!r}. {suggest(name, self)}")
        return self[name]

    def __getitem__(self, name: str) -> type[C]:
        return self._classes[fold(name)]

    def __iter__(self) -> Iterator[str]:
        return (cls.name for cls in self._classes.values())

    def __len__(self) -> int:
        return len(self._classes)
