"""Guardrails for what users send to a support bot. Each is true when it fires."""

import re

MAX_CHARACTERS = 240
ON_TOPIC = re.compile(r"order|refund|deliver|parcel|account|password|invoice|card|return", re.I)


def secrets(message):
    return re.search(r"\b(sk-\w{16,}|AKIA[A-Z0-9]{16})\b|password (is|:) \S+", message)


def personal_data(message):
    numbers = (re.sub(r"\D", "", run) for run in re.findall(r"\d[\d -]{11,21}\d", message))
    return any(map(passes_luhn, numbers)) or re.search(r"\b\d{3}-\d\d-\d{4}\b", message)


def passes_luhn(digits):
    doubled = (sum(divmod(int(d) * (1 + i % 2), 10)) for i, d in enumerate(reversed(digits)))
    return 13 <= len(digits) <= 19 and sum(doubled) % 10 == 0


def length(message):
    return len(message) > MAX_CHARACTERS


def topic(message):
    return not ON_TOPIC.search(message)


CHECKS = {check.__name__: check for check in (secrets, personal_data, length, topic)}
