"""An app of one call, which names the team for a ticket. A small model does it as well."""

from openai import OpenAI
from prompts import ROUTING

client = OpenAI()


def answer(ticket):
    reply = client.chat.completions.create(
        model="gpt-4o",
        messages=[{"role": "system", "content": ROUTING}, {"role": "user", "content": ticket}],
    )
    return reply.choices[0].message.content
