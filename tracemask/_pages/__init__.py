"""The collector's web pages. They only read the store.

A page shows 500 spans, 10,000 characters of a value, and every difference. A long conversation
keeps its start and end. A search pauses after 10 s, with a link to go on.
"""
