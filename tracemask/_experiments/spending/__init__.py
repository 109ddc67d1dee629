"""Where the money goes in stored traces, worked out with no replay and no model."""
