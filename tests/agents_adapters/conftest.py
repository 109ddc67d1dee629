from agents_kit import either, pyd, sdk  # noqa: F401
