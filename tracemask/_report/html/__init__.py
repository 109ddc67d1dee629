"""Reports and pages as HTML. They hold no script, and ask the network for nothing."""
