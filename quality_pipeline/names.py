"""Names of tables and columns, which SQL matches in any letter case."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Set, ValuesView
from typing import TypeVar

T = TypeVar("T")


def folded(name: str) -> str:
    """The one spelling of a name under which it is stored or looked up."""
    return name.lower()


def same_name(one: str, other: str) -> bool:
    return folded(one) == folded(other)


class NameMap(MutableMapping[str, T]):
    """A dict that finds a name in any letter case, and keeps the spelling that it was first given."""

    def __init__(self, items: Mapping[str, T] | Iterable[tuple[str, T]] = ()) -> None:
        self._items: dict[str, tuple[str, T]] = {}
        self.update(items)

    def spelling(self, name: str) -> str | None:
        """The name as the map spells it, or None if it is not there."""
        return self._items.get(folded(name), (None,))[0]

    def __getitem__(self, name: str) -> T:
        return self._items[folded(name)][1]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and folded(name) in self._items

    def __setitem__(self, name: str, value: T) -> None:
        key = folded(name)
        self._items[key] = (self._items[key][0] if key in self._items else name, value)

    def __delitem__(self, name: str) -> None:
        del self._items[folded(name)]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)

    def values(self) -> ValuesView[T]:
        return dict(self._items.values()).values()


class NameSet(Set[str]):
    """An immutable set that finds a name in any letter case, and keeps the order and spelling that it was given."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = NameMap((name, None) for name in names)
        self.spelling = self._names.spelling

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __hash__(self) -> int:
        return hash(frozenset(folded(name) for name in self))


def grouped(items: Iterable[T], name_of: Callable[[T], str]) -> NameMap[list[T]]:
    """The items of each name, in their order."""
    groups: NameMap[list[T]] = NameMap()
    for item in items:
        groups.setdefault(name_of(item), []).append(item)
    return groups
