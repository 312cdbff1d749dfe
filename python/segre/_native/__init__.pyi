__all__ = ["DEBUG_BUILD", "__version__"]

__version__: str
DEBUG_BUILD: bool
