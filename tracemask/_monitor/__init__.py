"""The monitor: repeated audits of live traffic, with alerts when what they find changes.

- `--calls-per-hour` is shared by all versions, and goes first to components without a verdict.
  After `kill -9` in mid-round, no call is made for up to an hour.
- A conversation is replayed whole, from before the window too. Where only lone turns were recorded,
  nothing in them is `dead`.
- If most traces do not replay, as after a deploy that kept its version, the round changes no
  verdict.
- Where a plan has a holdout, the audit leaves out the runs that the plan cut.
- The audit scores no quality, and nothing uses a cluster. Retention prunes its reports, and leaves
  its history.

The dead share of cost leaves out steps that may be guards. It must move by `--share-step`, plus
three standard errors. A new version is compared with the one monitored last.

A plan's replays get half of the budget, and each pays for the calls that the plan changes, a second
answer, and any judge. Counting starts once 20 conversations have been replayed, and each counts
once, through restarts and deploys. A provider's fault, or a request that it refuses, is no
evidence. After an alert the bound starts again.

A receipt is posted when there is first a saving, and whenever its interval has halved.
"""
