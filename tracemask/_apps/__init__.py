"""The user's app: loading it, calling it on cases, and picking out its answer."""
