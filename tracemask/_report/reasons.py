"""The English for each objection's code. `{before}` is what earlier objections said.

`{tried:input}` counts a noun, and a list is written as "a, b and c".
"""

from __future__ import annotations

from collections.abc import Mapping
from string import Formatter
from typing import Any

from tracemask._report.wording import counted, listing, nearby

_ONCE_THEY_RUN = "once those replays can finish, audit again"

# Why a component has its verdict.
_VERDICTS = {
    "changes_outcomes": "masking it changed {changed} of {tried:outcome}",
    "decisive_when_filled": "decisive when it fires or routes: giving it another input's output "
    "changed {changed} of {tried:outcome}",
    "by_failing": "{before} ({crashed} by failing: {why})",
    "control_changes": "{before}, against {controls} with nothing masked",
    "unread": "dropping it changed no later request and none of {tried:outcome}",
    "read_in_vain": "its output is read, but dropping it changed none of {tried:outcome}",
    "under_threshold": "dropping it changed {changed} of {tried:outcome}, under {threshold:.0%}",
    "reader_needs_a_value": "{before}; the code that takes its output fails without one, and must "
    "go with it",
    "without_its_models": "{before}; only its model's replies were dropped, as the app does not "
    "run without its code",
    "only_its_code_matters": "the app does not run without its code, though no outcome changed "
    "without its model's replies",
    "answers_stand_out": "the app words each answer anew, but without it {odd} of {tried:answer} "
    "stood out by {sense}, against {own} of the app's own",
    "decides_rare_case": "decisive when it fires: dropping it changes the outcome of the unusual "
    "trace {trace:.8}",
    "steers": "it steers the app: with another input's route, {before}",
    "rewrites_its_input": "it rewrites what it is given: with that left as it was, {before}",
    "content_is_read": "the null mask changes the outcome, though {before}",
    "changes_quality": "dropping it measurably changes quality, over {pairs:pair}",
    "matters_with_others": "no effect alone, but masking it with {others} changes the outcome",
    "wakes_with_others": "no effect alone, but masking it with {others} makes another component "
    "run",
    "also_matters_with_others": "{before}; masking it with {others} changes the outcome",
    "in_another_group": "{before}",
    "has_stand_in": "no effect alone, as {others} then runs instead",
    "fallback": "a fallback: it is read only when {others} fails",
    "may_be_fallback": "{before}; whether it is a fallback for {primaries} could not be checked",
    "stops_a_run": "decisive when it fires: trace {trace:.8} ended in {error}, and without it "
    "does not",
    "is_logged": "{before}; it is logged at {where}",
    "can_be_skipped": "live, but skipping it changes nothing: handing on its own input changed "
    "none of {tried} outcomes",
    "in_its_place": "{before}; in its place goes {source}",
    "may_be_skipped": "{before}; skipping it changed none of {tried}, and {more} more would "
    "settle that",
    "skipping_costs_more": "live, and it pays for itself: handing on its own input changed none "
    "of {tried} outcomes, but raised the bill by {rise:.0%}",
}

# Why it has no firm verdict, and what would give it one.
_DOUBTS = {
    "too_few_inputs": ("no change in {tried:input}", "about {more} more would settle it"),
    "too_few_changes": (
        "{changed:change} in {tried:input}",
        "at least {more} more would settle it",
    ),
    "replays_stopped": (
        "{stopped} of {tried} replays stopped: {why}",
        _ONCE_THEY_RUN,
    ),
    "control_stopped": (
        "it changed {changed} of {tried}, but the second, unmasked run stopped: {why}",
        _ONCE_THEY_RUN,
    ),
    "noisy": (
        "masking it changed {changed} of {tried} answers, but asking the model again with "
        "nothing masked changed {controls}",
        "try --scorer or a looser --compare",
    ),
    "answers_agree": (
        "the app words each answer anew, and on {tried:input} those without it could not be "
        "told from its own: at most {bound:.0%} are harmed",
        "`tracemask trim` can confirm its removal on unseen inputs",
    ),
    "may_agree": (
        "the app words each answer anew, and on {tried:input} no harm showed without it",
        "about {more} more should settle it",
    ),
    "may_differ": (
        "the app words each answer anew; without it {odd} of {tried:answer} stood out, which may "
        "be chance",
        "add more inputs",
    ),
    "nothing_to_mask": (
        "no mask alters its output, {output}, on any of {tried:input}",
        "if it is a guardrail, add inputs on which it fires",
    ),
    "behind_a_cache": (
        "it ran when recorded, but a cache in the app keeps it from running in any replay",
        "turn that cache off, or record again if the step is gone",
    ),
    "left_out": (
        "it ran only in traces that were left out",
        "mend why those do not replay, which the end of the report says",
    ),
    "no_replay": ("the traces do not replay", "mend what the start of the report names"),
    "unmaskable": ("{why}", "have it return plain data, or mark the step around it as a component"),
    "never_fired": (
        "the mask never fired: it does not run in a replay",
        "turn off any cache around it; if it is inside a tool that only reads, name that tool in "
        "--allow-tools",
    ),
    "returns_nothing": (
        "it returns nothing, so it exists for a side effect",
        "to have it tested, let it return what it works out",
    ),
    "proof_failed": (
        "the {adapter} adapter failed its bite-proof: {why}",
        "`tracemask prove {adapter}` shows all that failed",
    ),
    "side_effect": (
        "it exists for its side effect, and never runs in a replay",
        "only you can tell whether that effect is wanted",
    ),
    "inside_side_effect": (
        "it is inside {outer}, which never runs in a replay",
        "to have it tested, call it before {outer}",
    ),
    "may_decide_rare_case": (
        "dropping it changed the unusual trace {trace:.8}, but not on every repeat",
        "add more inputs like that one",
    ),
    "rare_case_stopped": (
        "it may matter in the unusual trace {trace:.8}, but {why}",
        _ONCE_THEY_RUN,
    ),
    "cleared_too_early": (
        "it was cleared early, but then dropping it changed {changed:outcome} of {tried}",
        "add more inputs",
    ),
    "may_matter_with_others": (
        "no effect alone, but it may have one with {others}: {why}",
        _ONCE_THEY_RUN,
    ),
    "may_be_noise_with_others": (
        "no effect alone, but it may have one with {others}: the change may be sampling noise",
        "audit with --greedy, or try `tracemask trim`",
    ),
    "may_stop_a_run": (
        "trace {trace:.8} ended in {error}, and without {guards} takes another course",
        "if stopping such runs is its job, it is live",
    ),
    "raised": (
        "{before}, but it raised in {traces:trace} that then failed, such as {trace:.8}",
        "if stopping those is its job, it is live",
    ),
    "mask_leaks": (
        "the mask leaks: {text!r} reached the app with the component dropped, perhaps through a "
        "cache or a global",
        "make that state per request",
    ),
    "carried_to_later_turn": (
        "{text!r} reaches a later turn even with it dropped, through the client or a store",
        "make that part of the answer, or name the write in --side-effects",
    ),
    "redacted": (
        "{before}, but it ran on {inputs:input} with redacted text, and may matter for that text",
        "confirm on made-up inputs, without redact",
    ),
    "lone_turns": (
        "{before}, but a later turn may read it, and no conversation that goes on after it replays",
        "record every turn",
    ),
    "fixed_closing": (
        "the app answers {answer!r} to every input",
        "if that only closes the chat, pick the real answer with --answer",
    ),
    "fixed_answer": (
        "the app answers {answer!r} to every input and under every mask",
        "if it prints or saves its work, have it return that instead",
    ),
}

# Why it may not be removed, whatever its verdict, and what would settle that.
_HOLDS = {
    "keeps_count": (
        "the app needs the count or the turn that it keeps",
        "delete its model call, and keep the rest",
    ),
    "unknown_tool": ("its side effects are unknown", "if it has none, pass --allow-tools '{name}'"),
    "changes_tool_calls": (
        "masking it changes whether {tools} is called",
        "if that has no side effects, pass --allow-tools '{tools[0]}'",
    ),
    "costs_more": (
        "without it the bill is {rise:.0%} higher",
        "it pays for itself while what reads it stays as it is",
    ),
    "replay_skips_a_step": (
        "{step} ran when recorded, but not in a replay, so a cache may hide what needs it",
        "audit in a new process with the cache off, or record again if {step} is gone",
    ),
    "needed_as_filter": (
        "deleting it would hand on its input, and with that on trace {trace:.8} {why}",
        "it can go only if what reads it can take that input",
    ),
    "says_a_keyword": (
        "the team waits for its {word!r}",
        "if it is no guard, move that word to another agent",
    ),
    "has_duties": (
        "its {duties} would go with it, which no replay can vouch for",
        "move that first",
    ),
    "fails_without_it": (
        "with nothing in its place, {why}",
        "change the code that reads it first, and audit again",
    ),
    "never_filtered": (
        "it handed on its input unchanged every time",
        "if it is a scrubber or a trimmer, add an input that it changes",
    ),
    "fallback_unchecked": (
        "it may be the fallback for {primaries}",
        "audit again with the budget or the --allow-tools that dropping those needs",
    ),
    "read_by_untried_template": (
        "a prompt template that never ran would read it",
        "add an input that reaches that template",
    ),
    "is_handed_out": (
        "`{source}` at {where} hands its work to a stream, a callback or a check",
        "if nobody needs that, delete that line and audit again",
    ),
    "is_measured": (
        "`{source}` at {where} puts its work into a metric",
        "if nobody needs that metric, delete that line and audit again",
    ),
    "leaves_state": (
        "`{source}` at {where} keeps its work beyond the run",
        "if nothing reads that, delete that line, or pass --logs {logs}",
    ),
    "read_in_next_turn": (
        "the next turn of a conversation would read it",
        "record conversations of several turns",
    ),
    "fills_the_result": (
        "it fills {keys} in the result",
        "if callers read only the last message, say so with --answer",
    ),
    "decides_untried_branch": (
        "it decides `{source}`, which always came out the same, so it may be a guard",
        "add an input that takes the other branch at {where}",
    ),
    "read_by_untried_code": (
        "`{source}` would read it, but never ran",
        "add an input that reaches {where}",
    ),
    "is_compared": (
        "it goes into `{source}` at {where}, which reaches the answer or a request",
        "add an input on which it makes a difference there",
    ),
    "has_untried_code": (
        "`{source}` in its own code never ran, or never changed anything",
        "add an input on which {where} makes a difference",
    ),
    "fails_the_rehearsal": (
        "with the inputs run in order from a cold start, trace {trace:.8} changed without it; a "
        "cache or a session may have hidden that",
        "turn that cache off, and audit again",
    ),
    "feeds_a_kept_one": ("{readers} must stay, and reads it", "settle what holds that back first"),
    "source_missing": (
        "the source of the code around it is not there to be read",
        "audit the app from a file",
    ),
    "failed_when_recorded": (
        "it failed on {failed} of {tried:input} when recorded ({why})",
        "mend that, and record again",
    ),
    "always_failed": (
        "it only ever got as far as `{source}` at {where}",
        "mend what it catches, and record again",
    ),
}

# The same, for those whose words a release gave without the second part. Programs compare them.
_BARE_HOLDS = {
    "named_in_keep": ("it is named in keep", "take it out of --keep to have it considered"),
    "holds_a_kept_one": ("{inner} is inside it", "move that out of it, and audit again"),
    "may_stop_runs": (
        "it may be what stops some runs",
        "add inputs that it should stop, and see whether it does",
    ),
    "stand_in_would_run": (
        "{others} would run in its place",
        "take that branch out too, and check the edit with `tracemask verify`",
    ),
    "changes_rarely": (
        "dropping it changed {changed:outcome} of {tried}",
        "read those cases, and if they do not matter, try `tracemask trim`",
    ),
    "needed_as_fallback": (
        "it is the fallback for {others}",
        "it can go only if you no longer want a fallback",
    ),
    "read_more_on_failure": (
        "more of it is read when {primaries} gives nothing, as with a fallback",
        "it can go only if you no longer want that",
    ),
    "cheapest_of_group": (
        "it is the cheapest to keep in its group with {others}",
        "to remove this one instead, name another in --keep",
    ),
    "changes_with_the_rest": (
        "with the others removed too, trace {trace:.8} changed",
        "remove the others first, and audit again",
    ),
    "removal_unchecked": ("its removal could not be checked: {why}", _ONCE_THEY_RUN),
    "halves_disagree": ("the halves of the inputs disagree about it", "add more inputs"),
}

# About the app as a whole.
_WARNINGS = {
    "noise": "With nothing masked, asking again changed {changed} of {tried:answer}, so a change "
    "alone says little about a component that a model reads.",
    "samples": "The app samples at temperature {temperature:g}, so a change alone says little "
    "about a component that a model reads.",
    "try_scorer": "{before} --scorer {scorer} tells which components improve the answer.",
    "try_semantic": "{before} --compare semantic overlooks wording.",
    "try_greedy": "{before} --greedy records and replays at temperature 0.",
    "out_of_money": "The audit stopped early, as {why}. Every reply is kept: run it again to "
    "resume.",
    "rehearsed_warm": "The removal was rehearsed in this process, where a cache may hide a change: "
    "the app {why}.",
    "no_components": "The app has no components. Use a supported framework, or "
    "@tracemask.component.",
    "answer_is_whole_state": "The answer is the app's whole state, so every step that writes to "
    "it looks live. Name the key that callers read with --answer: {keys}.",
    "answer_is_last_message": "The answer is the last message. If callers also read {keys}, say "
    "so with --answer, or what writes there will look dead.",
    "judge_is_the_apps_model": "The judge, {model}, is the app's own model, and may favour its "
    "own words.",
    "scorer_remark": "{remark}",
    "writes_everything": "The app writes the replies of {steps:step} to {target}, so no cut to "
    "those leaves it the same. If that is only a log, pass --logs '{pattern}'.",
    "one_answer": "Every input got the same answer. Check that the app works before deleting "
    "anything.",
    "halves_dispute": "The two halves of the inputs disagree about {names}.",
    "halves_too_small": "Half of the inputs is too few to replicate the verdict on {names}.",
    "unknown_name": "{option}: nothing recorded is called {pattern!r}. {suggestion}",
    "first_turns_only": "The app keeps conversations, but each trace is a first turn. A component "
    "that is read only in a later turn would look dead: record conversations of several turns.",
    "few_conversations": "{traces:trace} are the turns of {conversations:conversation}, and a "
    "conversation is one input. If they are unrelated, give each its own thread.",
}

_OPEN = _DOUBTS | _HOLDS | _BARE_HOLDS
_JOINED = {
    code: why if code in _BARE_HOLDS else f"{why}; {step}" for code, (why, step) in _OPEN.items()
}
TEMPLATES = _VERDICTS | _JOINED | _WARNINGS


class _English(Formatter):
    """A formatter that writes a list as "a, b and c", and counts a noun in `{tried:input}`."""

    def format_field(self, value: Any, spec: str) -> str:
        if isinstance(value, list):
            return listing(value)
        return counted(value, spec) if len(spec) > 1 and spec.isalpha() else format(value, spec)


def worded(code: str, facts: Mapping[str, Any], name: str | None = None, before: str = "") -> str:
    return _filled(TEMPLATES[code], {**facts, "name": name, "before": before})


def next_step(code: str, facts: Mapping[str, Any], name: str) -> str | None:
    """Return the part of an objection's text that says what would settle it, if it has one."""
    return _filled(_OPEN[code][1], {**facts, "name": name}) if code in _OPEN else None


def _filled(template: str, facts: Mapping[str, Any]) -> str:
    return _English().vformat(template, (), {**facts, "where": nearby(facts.get("where") or "")})


def extends(code: str) -> bool:
    """Return whether this code's text includes that of the objection before it."""
    return "{before}" in TEMPLATES[code]
