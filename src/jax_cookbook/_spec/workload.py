"""Defines a workload: a recipe's variants at another size."""

from collections.abc import Callable
from dataclasses import dataclass

from jax_cookbook._spec.variant import Variants


@dataclass(frozen=True)
class Workload:
    """A named size at which a claim is checked, in place of the recipe's `variants()`.

    Attributes:
        size: How the size reads after "at", such as "10 million parameters".
        variants: Takes no arguments, and returns variants as the recipe's `variants()` does.
    """

    size: str
    variants: Callable[[], Variants]

    def __post_init__(self) -> None:
        if not (isinstance(self.size, str) and self.size and callable(self.variants)):
            raise TypeError("a Workload takes its size in words, and a function that builds it")
