"""Values as JSON: storing them without secrets, and reading and editing their content."""
