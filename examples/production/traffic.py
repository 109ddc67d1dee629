"""Made-up customers: python traffic.py PORT COUNT [SEED]"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

QUESTIONS = ["Can I return order {}?", "When do you deliver order {}?", "Has {} a warranty?"]
PER_REQUEST = 25


def send(port: int, count: int, seed: int = 0) -> None:
    chance = random.Random(seed)
    questions = [
        chance.choice(QUESTIONS).format(chance.randrange(5000))
        + (" Hurry, idiot." if chance.random() < 0.002 else "")
        for _ in range(count)
    ]
    # A new connection each time, so that any worker may take it.
    client = httpx.Client(headers={"Connection": "close"}, timeout=60)

    def post(start: int) -> None:
        batch = questions[start : start + PER_REQUEST]
        client.post(f"http://127.0.0.1:{port}/answers", json=batch).raise_for_status()

    with client, ThreadPoolExecutor(4) as pool:
        list(pool.map(post, range(0, count, PER_REQUEST)))


if __name__ == "__main__":
    send(*map(int, sys.argv[1:]))
