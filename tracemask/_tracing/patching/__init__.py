"""Installing the interceptor in other libraries, undoably."""
