"""Finding the cheapest app with the same answers, and checking an edit.

- A mostly free audit settles what nothing reads. The app then answers each input once
  more, to show how much it varies by itself.
- The search takes 30% of the inputs, at most 150: a fair share of each route through the app, and
  unusual ones. It tries the dearest cuts first. One that fails gets milder: three documents in
  place of two. One input that a cut always breaks is enough to fail it. Another model wins some
  inputs and loses others, so in an app that varies it is judged by its net loss.
- The whole plan must keep those answers, also in a new process, and lower the bill. A cut that
  sends the app to a fallback gives way to a milder one, if that is cheaper.
- The plan is confirmed on the inputs that the search never saw. If it fails there, the cut to blame
  goes, and it gets one more try. The cuts to read first are confirmed afterwards, on top of the
  others, so that they cannot sink them.

A cut worth under 1% of the bill is not tried, nor a model with no price. A `section` must be worth
2%, and at most five are tried. A passage that names the word on which a guard fires is not cut.

Other cuts keep each tool call with its result, and keep system and developer messages. Images go
only with their whole turn. A cache mark on what is cut moves to what precedes it. From version 5.1,
Claude binds its signed thinking to all before it, so a cut that would break a signature is listed
as failed without being tried.

A `skip` may also give an empty reply in place of a model call that only untried code reads.
`rounds` may drop a last call that nothing reads, but no calls that each do other work. A few real
requests check that the endpoint gives the reads that a `cache` cut counts on. A provider's passing
fault, such as a 429 or a broken stream, is retried, and is never evidence.
"""
