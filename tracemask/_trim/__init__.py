"""Finding the cheapest app with the same answers, and checking an edit."""
