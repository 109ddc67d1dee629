from importing_kit import cli

__all__ = ["cli"]
