from trim_kit import chat

__all__ = ["chat"]
