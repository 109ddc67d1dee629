"""Finding the writes that no seam accounts for, whatever language their client is written in.

There are two witnesses. On Linux, `kernel.py` has a supervisor process look at each system call of
a run, and refuse it in a replay. Elsewhere, `observer.py` compares files and sockets before and
after. Neither knows of spans: `_tracing/oversight.py` tells them what each thread may do.

The supervisor needs Linux 5.3 or later on x86-64 or ARM64, where a process may trace its parent,
and no privileges. It sees a run's threads, and those in C or Rust. The observer sees changes to
open files, to the first 2,000 entries under the working folder, and to TCP connections that stay
open, which on Windows it cannot.
"""
