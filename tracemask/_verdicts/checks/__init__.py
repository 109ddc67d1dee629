"""The checks. Each runs experiments on a component, and returns its objections to cutting it.

Before a component is called `dead`, it is also tried:

- on the traces where the app raised, or where its output was *unusual*: a rare flag, label or
  shape, or an extreme number;
- with another trace's route, if it steers the app;
- together with all the other quiet components, to find groups;
- while another component fails, to find fallbacks.

Some particulars:

- If the app cannot run on an empty value, a dropped component gives the nearest value that works.
  The report then says that the code which takes it must go too.
- A step may also keep the count that ends a loop. Then only its model's replies are dropped, and
  the advice is to delete that call alone.
- A step that returns a changed copy of its input is also tried with the changes undone. A copy
  inside a list, or under other field names, is not noticed.
- A live step whose output has the shape of its input is also tried with that input in its place. If
  nothing changes, it *can be skipped*.
- Fallbacks are sought on 2 to 6 inputs, one failure at a time. A second source that a model sees
  and ignores is `dead`, not a fallback.

The tests stay valid although they stop early. The intervals shown are Clopper-Pearson and do not
allow for that, so no verdict rests on them.
"""
