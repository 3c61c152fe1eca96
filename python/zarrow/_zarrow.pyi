"""The Rust extension. Private: its names may change in any release."""

__version__: str

# Settings

def configure(changes: dict[str, int]) -> list[tuple[str, int]]: ...
