"""The parts that a run is made of: frozen groups of typed settings, found by name."""

import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, dataclass_transform, get_type_hints

from raycl.errors import InputError, suggest
from raycl.revisions import built_in
from raycl.revisions.plugin import Fingerprint

Scalar = bool | int | float | str | None
Settings = Mapping[str, Scalar]


def setting(
    *, default: Any, help: str, later: bool = False, neutral: Any = dataclasses.MISSING, **bounds: float | str
) -> Any:
    """A setting with a line of help and pydantic's bounds (`ge`, `gt`, `le`, `lt`, `pattern`).

    `later` promises that it has no effect before the first task's training ends, so that runs which differ
    only in such settings train that task once.

    `neutral` is the value at which a run is what it was before this setting existed. It stays out of the
    run's id, so adding the setting orphans no stored run. If a plug-in has a setting of the same name, the
    key is the plug-in's, and this one stays neutral.
    """
    metadata = {"help": help, "later": later, "bounds": bounds}
    metadata |= {} if neutral is dataclasses.MISSING else {"neutral": neutral}
    return dataclasses.field(default=default, metadata=metadata)


class _Revision:
    """The number that a class declares, with any edits to the code of raycl's that it uses."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __get__(self, _: object, owner: "type[Component]") -> int | str:
        return built_in.revised(self._number, owner.built_in_modules())


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(setting,))
class Component:
    """Every subclass is a frozen dataclass, and its fields are keys in sweep files."""

    name: ClassVar[str] = ""
    # How reports print a method, such as "DER++". A subclass is another method, and does not inherit it.
    printed_name: ClassVar[str] = ""
    # Part of each run's id. Raise it when a change alters results by more than rounding. Until an edit is
    # listed, it reads as `1+DIGEST`. A plug-in's is a digest of its code. See docs/ids.md.
    revision: ClassVar[int | str] = _Revision(1)  # type: ignore[assignment]
    tiny: ClassVar[Settings] = {}  # for `raycl check`, in place of own defaults that would take too long
    does_nothing: ClassVar[bool] = False  # like a neutral setting, such a part stays out of ids
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        if isinstance(number := vars(cls).get("revision"), int):
            cls.revision = _Revision(number)  # type: ignore[assignment]

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("raycl.")

    @classmethod
    def revision_among(cls, parts: "Mapping[str, type[Component]]") -> int | str:
        """Its revision in a run with these parts, for a change that has altered only some of its runs."""
        return cls.revision

    @classmethod
    def own_keys(cls) -> frozenset[str]:
        """The settings that a plug-in declares, and does not just inherit from a built-in."""
        return _own_keys(cls)  # type: ignore[arg-type]

    @classmethod
    def neutral_settings(cls) -> dict[str, Scalar]:
        fields = dataclasses.fields(cls)
        return {field.name: field.metadata["neutral"] for field in fields if "neutral" in field.metadata}

    @classmethod
    def origin(cls) -> str:
        """The file that defines it, or else the name of its module, as for a notebook."""
        return getattr(sys.modules.get(cls.__module__), "__file__", None) or cls.__module__

    @classmethod
    def built_in_modules(cls) -> frozenset[str]:
        """With what they import, the code of raycl's that decides its results."""
        return built_in.SHARED | {
            base.__module__ for base in cls.__mro__ if base.__module__.startswith("raycl.")
        }

    @classmethod
    def is_edited(cls) -> bool:
        """Whether a file that defines it, or one of its bases, differs from the listed one."""
        return any(base.__module__ in built_in.edits(cls.built_in_modules()) for base in cls.__mro__)

    @classmethod
    def fingerprint(cls) -> Fingerprint:
        """A plug-in's code, as it is now."""
        return Fingerprint(cls, {registry.kind: registry for registry in Registry._all})

    def settings(self) -> dict[str, Scalar]:
        """The settings that can change a result."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def parse(cls, key: str, value: Scalar) -> Scalar:
        """A value as typed by a user, as its setting's type. Raises ValueError with the cause."""
        from pydantic import ValidationError

        try:
            parsed: Scalar = _validator(cls, key)(value)  # type: ignore[arg-type]
        except ValidationError as error:
            cause = error.errors()[0]
            if cause["type"] == "string_pattern_mismatch":
                raise ValueError(f"expected {cls.__dataclass_fields__[key].metadata['help']}") from None
            raise ValueError(re.sub(r"^Input |, unable to parse.*", "", cause["msg"])) from None
        return parsed


@functools.lru_cache(maxsize=1024)
def _own_keys(cls: type[Component]) -> frozenset[str]:
    plugged = [base for base in cls.__mro__ if issubclass(base, Component) and not base.is_built_in()]
    return frozenset(f.name for base in plugged for f in dataclasses.fields(base) if f.name in vars(base))


@functools.cache
def _validator(cls: type[Component], key: str) -> Callable[[Scalar], Any]:
    from pydantic import ConfigDict, Field, TypeAdapter

    bounds = Field(**cls.__dataclass_fields__[key].metadata.get("bounds", {}))
    kind: Any = Annotated[get_type_hints(cls)[key], bounds]
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python


def fold(name: str) -> str:
    """A name without case or punctuation, so that `A-GEM` is `agem` and `MoF_Ring` is `mof-ring`."""
    return re.sub(r"[\s_-]", "", name).casefold()


class _CodeDigest:
    """Worked out when it is read: what a class calls may be defined after it, or defined again."""

    def __get__(self, _: object, owner: type[Component]) -> str:
        return owner.fingerprint().digest


class Registry[C: Component](Mapping[str, type[C]]):
    """The components of one kind. Called with a name, it is the decorator that adds one.

    `kind` is the key that chooses among them. A plug-in may take a built-in's name, and then hides it.
    """

    _all: ClassVar[list["Registry[Any]"]] = []

    def __init__(self, kind: str, base: type[C]) -> None:
        self.kind, self.noun, self._base = kind, base.__name__.lower(), base
        self.built_in: dict[str, type[C]] = {}  # by folded name
        self._classes: dict[str, type[C]] = {}
        self._origins: dict[str, str] = {}
        self._all.append(self)

    def __call__(self, name: str) -> Callable[[type[C]], type[C]]:
        if not isinstance(name, str) or not fold(name):
            raise InputError(f'give the {self.noun} a name: @raycl.{self.noun}("my-{self.noun}")')

        def register(cls: type[C]) -> type[C]:
            if not (isinstance(cls, type) and issubclass(cls, self._base)):
                raise InputError(
                    f"the {self.noun} {name!r} must be a subclass of raycl.{self._base.__name__}"
                )
            taken, origin = self.get(name), self._origins.get(fold(name))
            # A notebook's cell may run again.
            again = (
                taken and origin == cls.origin() and (origin == "__main__" or taken.__name__ == cls.__name__)
            )
            if taken and not again and (cls.is_built_in() or not taken.is_built_in()):
                owner = f"{taken.__name__} in {origin}"
                raise InputError(f"the {self.noun} name {name!r} is in use by {owner}. Choose another")
            cls.name = name
            if cls.is_built_in():
                self.built_in[fold(name)] = cls
            else:
                cls.revision = _CodeDigest()  # type: ignore[assignment]
            self._classes[fold(name)], self._origins[fold(name)] = cls, cls.origin()
            return cls

        return register

    @classmethod
    def parts(cls) -> list[type[Component]]:
        """Of every kind."""
        return [part for registry in cls._all for part in registry.values()]

    @classmethod
    def built_ins(cls) -> list[type[Component]]:
        """Of every kind, whether or not a plug-in hides them."""
        return [part for registry in cls._all for part in registry.built_in.values()]

    @classmethod
    def forget(cls, module: str) -> None:
        """Remove what a module has added, of every kind."""
        for registry in cls._all:
            for key in [key for key, part in registry._classes.items() if part.__module__ == module]:
                del registry._classes[key], registry._origins[key]
                if key in registry.built_in:
                    registry._classes[key] = registry.built_in[key]

    def find(self, name: str, foreign: Collection[str] = ()) -> type[C]:
        """What is defined in the `foreign` modules hides no built-in."""
        if name not in self:
            raise InputError(f"unknown {self.noun} {name!r}. {suggest(name, self)}")
        return self.built_in.get(fold(name), self[name]) if self[name].__module__ in foreign else self[name]

    def replaces_built_in(self, part: type[Component]) -> bool:
        return not part.is_built_in() and fold(part.name) in self.built_in

    def __getitem__(self, name: str) -> type[C]:
        return self._classes[fold(name)]

    def __iter__(self) -> Iterator[str]:
        return (cls.name for cls in self._classes.values())

    def __len__(self) -> int:
        return len(self._classes)
