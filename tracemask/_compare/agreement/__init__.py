"""The triangle test: are a variant's answers as good as the app's own?

Each input has three answers: the recorded one, a second one from the unchanged app, and the
variant's. A *criterion* marks those that stand out. A harmless variant is marked no more often than
the recorded answer is.

`fields` tells values from prose. `criteria` marks values, and `blind_judge` prose. `panel` chooses
among them for one app, and `verdicts` turns their marks into `same`, `different` or `unclear`.

- `different` rests on a sign test with Tarone's correction, and `same` on Tango's upper bound. Each
  value, the judge and your own criteria are tested apart, so that a gain in one cannot hide a loss
  in another, and also together.
- A harm to a value cannot show where the app's own two answers differ, so that excess is divided by
  how often they agree. A judge misses real errors, so its excess is divided by 0.63.
- A field is short if 95% of its recorded texts are. In Chinese, Japanese and Thai, two characters
  count as a word. A write's time of day is ignored, and an answer that is also saved is compared
  once.

A field that the app repeats on under half of the inputs goes to the judge, as does a long argument
that the app itself rewords. An id is not compared: a number or word that hardly ever repeats, and
is no closer on one input than on two. Nor is an order that the app itself varies, or that of calls
to different tools. A plain function is seen as a tool only if the result holds the messages, and an
HTTP GET, or a request that fetches a token, is taken for a read.

With no judge, and an app that repeats its own prose on under 80% of inputs, no change of wording
can be `same`. A reply that the judge fails to give, or that cannot be read, counts against `same`.

Nothing is searched if the guessed answer cannot be the answer: the last message is the user's, or
is one fixed text on over 80% of runs, or the app returns a constant and writes nothing.
"""
