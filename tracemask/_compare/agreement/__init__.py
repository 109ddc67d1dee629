"""Whether a variant's answers can be told from the app's own. docs/agreement.md has the method."""
