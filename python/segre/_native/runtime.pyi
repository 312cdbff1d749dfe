from collections.abc import Callable
from typing import Self, final

__all__ = ["Runtime", "available_threads", "simd_levels"]

@final
class Runtime:
    def __new__(
        cls,
        threads: int,
        simd: str | None,
        memory: int | None,
        progress: Callable[[str, int, int], object] | None,
    ) -> Self: ...
    @property
    def threads(self) -> int: ...
    @property
    def simd(self) -> str: ...
    def require_memory(self, n_bytes: float, what: str, remedy: str) -> None: ...

def available_threads() -> int: ...
def simd_levels() -> list[str]: ...
