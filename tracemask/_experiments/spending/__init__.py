"""Where the money goes in stored traces, worked out with no replay and no model.

The parts of a bill, with their names in JSON:

- Fixed instructions: `instructions`: Sentences that a step's prompts share, up to the user's first
  message. With one input, the system prompt.
- Tool definitions: `tools`: The tools that are offered.
- History: `history`: Earlier turns of the user and the model.
- Tool results: `tool_results`: Old and new.
- New input: `new_input`: The rest of the prompt, with any documents in it.
- Prompts not read: `unread`: The input of a step whose prompts are not stored, not sampled, or held
  by the provider.
- Output, Reasoning: `output`, `reasoning`: Reasoning stands apart where the provider counts it.
- Fees and surcharges: `fees`: Hosted tools, audio and the like.

A prompt's tokens are shared among its parts by their length. Cache reads cover the start of a
prompt, so the parts there get the price of a read.

The best hit rate assumes steady traffic, cache marks wherever they help, and the model's least
cached length. It also assumes that you move whatever *breaks the prefix*: text that varies and
stands before a long fixed text, or tools in a changing order. `cost` quotes the first such line of
a step. With one input, it names a line that looks like a time or an id. `trim` tests such edits.

A flex or batch tier is mentioned if the price table has one for the model.

Totals cover every trace. Prompts are read from the latest 200 traces, or fewer once they reach
1,000 calls or 3 million tokens, and a repeated input is read once. The report says how many were
read. They are read as stored, so redacted text stays hidden.

`--json` prints the totals, `components`, `steps`, `parts`, `cache`, `prefix_breaks`, `tiers` and
`sample`. A `basis` says whether figures are billed or estimated, and what is unknown is `null`. If
only some calls have a price, `parts` and `cache` cover those.
"""
