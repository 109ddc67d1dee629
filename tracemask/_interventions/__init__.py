"""What a replay may do differently: edits to an output or to a model's request."""
