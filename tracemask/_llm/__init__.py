"""Model calls in neutral terms: requests, prices, budgets, and the client for our own calls."""
