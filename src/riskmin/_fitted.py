"""What a model file keeps of a fitted scikit-learn object, beside its parameters."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar


class FittedAsData:
    """An object that holds all it has learned as one piece of frozen data, in the attribute named `_held`.

    `_hold` derives fitted attributes from that. Each class lists in `_attributes` any others that it sets.
    """

    _held: ClassVar[str]
    _attributes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def _hold(self, data: Any) -> None: ...

    def __sklearn_is_fitted__(self) -> bool:
        return self._held in vars(self)

    @classmethod
    def _declared(cls) -> list[str]:
        return [cls._held, *(name for base in cls.__mro__ for name in vars(base).get("_attributes", ()))]

    def _state(self) -> dict[str, Any]:
        """Return the declared attributes that this fit has."""
        return {name: vars(self)[name] for name in self._declared() if name in vars(self)}

    def _restore(self, state: Mapping[str, Any]) -> None:
        if strangers := state.keys() - self._declared():
            raise ValueError(f"{min(strangers)} is no fitted attribute")
        vars(self).update(state)
        self._hold(state[self._held])
