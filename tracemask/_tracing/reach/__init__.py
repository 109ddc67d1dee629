"""The code, settings and files that a component can reach, digested for `verify` to compare.

A call's *reach* is the app's code that it can run, and the settings that this code can read. A
*setting* is any value that the code names, such as a global or an environment variable. Each piece
is an *entry*, with a digest and a *label* that names it, such as `def rank` or `CONFIG['tax']`.

A recorded component's span has two attributes for this. The root of a trace that tracemask ran has
the first too, for the whole app.

- `tracemask.reach`: JSON: the name of each function, class, setting and environment variable of the
  app that the component can use, with a short digest. It holds no values, and is not redacted.
- `tracemask.files`: A digest and the path of each file that the component read, and a digest of the
  name of each that it wrote; 64 at most.

A setting or a line of a file that is a secret enters neither. A value that is not known for one,
and has few possibilities, could be guessed from its digest.

Older traces have `tracemask.code` instead, a digest of a tool's own function. On those, `verify`
sees an edit to that function alone: record again to have the rest compared.
"""
