"""Components as spans: the interceptor, the seams it stands behind, and values as JSON."""
