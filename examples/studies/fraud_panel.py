"""Four fraud specialists, combined by noisy-OR behind a confidence gate.

SentryMesh reported that 6 of its 9 automatic decisions fell to "escalate" without their loudest
specialist: identity at 100, 75, 80 and 70, network at 90, and transaction pattern at 26, an
approval. Only those six scores are published. Every other number here and in
fraud_panel_cases.jsonl is ours, chosen to fit that account, and so are the expected verdicts.
"""

from math import prod

DECLINE_FROM = 0.7
APPROVE_UNDER = 0.35
CONFIDENT_FROM = 0.8


def noisy_or(chances):
    return 1 - prod(1 - chance for chance in chances)


def decide(findings):
    risk = noisy_or(finding["score"] / 100 for finding in findings.values())
    confidence = noisy_or(finding["confidence"] for finding in findings.values())
    if confidence < CONFIDENT_FROM or APPROVE_UNDER <= risk < DECLINE_FROM:
        return "escalate"
    return "decline" if risk >= DECLINE_FROM else "approve"
