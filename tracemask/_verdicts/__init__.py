"""A verdict for each component, and the rules for deleting one. `audit` and `trim` both use them.

The `examiner` runs the `checks`, each of which returns `objections`. A component's objections make
up its finding, and the strongest is its verdict. `removal` then decides which may be deleted.

The verdicts are *live* (masking it changes outcomes), *dead* (it does not), *redundant* (another
component covers for it), *inconclusive* and *unauditable*. Dead and redundant ones are *waste*.
A component is *quiet* if it is dead, or has changed nothing so far, and *unread* if masking it
alters no request. To *drop* one empties its output; the *null mask* keeps only its shape.

A saving is the bill with a component less the bill without, so it includes what the component adds
to later prompts. Time is summed, so parallel steps save less waiting than is shown. Repeats count
as one input, and so do the turns of a conversation.
"""
