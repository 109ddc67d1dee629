"""Evidence from many trials: inputs, controls, and tests that say when to stop."""
