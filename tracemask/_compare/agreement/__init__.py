"""Whether a variant's answers can be told from the app's own. docs/answers.md has the method."""
