"""The app of store.zip, which format 1 wrote. Neither may change: later versions must read it.

The store holds an audit of `answer` on `ORDERS`, a monitor's round, and one trace in its spool.
"""

import datetime
import decimal
import enum
import uuid
from dataclasses import dataclass

from tracemask import component


class Size(enum.Enum):
    SMALL = "s"


@dataclass
class Order:
    number: int
    size: Size = Size.SMALL
    placed: datetime.date = datetime.date(2026, 1, 2)
    price: decimal.Decimal = decimal.Decimal("1.50")
    others: tuple = (b"\xff", frozenset({1}), uuid.UUID(int=7))


ORDERS = [Order(number) for number in range(6)]
asked = []


@component(kind="model")
def ask(prompt):
    asked.append(prompt)
    return prompt.upper()


@component
def writer(order):
    return ask(f"Describe {order}")


@component
def critic(text):
    return ask(f"Rate {text}")


def answer(order):
    text = writer(order)
    critic(text)
    return text
