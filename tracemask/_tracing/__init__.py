"""Components as spans: the interceptor, and the run that tells it what to do with a call."""
