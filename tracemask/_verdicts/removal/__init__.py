"""The rules that a component must pass to be deleted, beyond leaving the answers as they were.

Logging holds nothing back, nor does a metric that only counts or times the step's calls. Where the
answer is only guessed to be the last message, a step that fills another part of the result is kept,
until `--answer` is given.

Steps may share a dict or a list of outputs. Where a loop takes the keys from a table that no
function changes, each output is followed under its own key, also in a dict such as `state.outputs`
or `self.outputs`. Any other computed key may be any key, and an appended item may be at any
position. There a test of one entry holds back all the steps that write there.

Without source, as at a prompt, only a step whose result is plainly thrown away is cleared.
Notebooks have source.

The rehearsal runs in the audit's own process, and the report says so, if the app is a closure or if
importing it again would write or call a model.
"""
