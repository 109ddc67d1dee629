"""Recording an app on given inputs, and replaying stored traces with outputs masked."""
