"""Finding secrets and replacing them with stand-ins, in a recording or in what is received.

A request's HTTP headers are left out, as are a reply's cookies and headers named like a secret.
These become a stand-in:

- text under a name such as `api_key` or `password`, or, if it has 20 characters without a space,
  under `token`, `secret` or `cookie`;
- a password or token in a URL or a connection string;
- a key in a known format: those of the model providers, of GitHub, Stripe, AWS, Slack and others
  from detect-secrets, a JWT, or the lines of a PEM private key;
- in any text, a random word after `Bearer` or a name such as `api_key:`, and after `password:` one
  of six characters or more with a digit or a symbol;
- wherever it appears, the value of an environment variable such as `…_KEY`, or one of the last 64
  secrets met by name, in an address or in an authorisation header.

A stand-in is a short digest. That of a random key is the same everywhere. A secret that a person
may have chosen, being under 20 characters or made of a few words and numbers, is digested with a
key that is in no store. That is `TRACEMASK_KEY` if it is set. Otherwise it is the file
`secret.key`, made in your cache folder or `TRACEMASK_CACHE`.

Replays need no shared key. On another machine, the app's own passwords are matched with the trace's
by where they are used, and Dask workers are sent the caller's key. Without one, an input that holds
such a password is recorded again on each machine, and a request inside a tool or a retriever that
has one in a header counts as new.
"""
