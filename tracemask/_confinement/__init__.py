"""Finding the writes that no seam accounts for, whatever language their client is written in.

There are two witnesses. On Linux, `kernel.py` has a supervisor process look at each system call of
a run, and refuse it in a replay. Elsewhere, `observer.py` compares files and sockets before and
after. Neither knows of spans: `_tracing/oversight.py` tells them what each thread may do.
"""
