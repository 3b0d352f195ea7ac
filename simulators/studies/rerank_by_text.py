"""Choosing one of four canned answers to a question, from ratings and text alone.

    python -m simulators rerank_by_text [ENCODER]

The questions are model-written. Each answer has some that users ask, with a random greeting and
thanks, and some rephrased ones that are only tested. Defaults were chosen on `shop`.
"""

import random
import statistics
import sys
from typing import Any

from simulators.support.benchmarking import print_table
from streaming_bls import Model

RATINGS, LAST, SEEDS = 3_000, 500, 5
GREETINGS = ["", "Hi, ", "Hello, ", "Quick question: ", "Sorry to bother you, but ", "Hey team, "]
THANKS = ["", " Thanks!", " Please help.", " It is urgent.", " Thank you in advance."]
# For each answer, the questions that are asked and the rephrased ones, between bars.
TOPICS = {
    "shop": {
        "Use the link on the sign-in page.": (
            "I forgot my password|how do I reset my password|I cannot log in|my account is locked",
            "can't remember my passcode|my credentials get rejected|unable to access my profile"
            "|the site says my username is invalid|need a new PIN to get in",
        ),
        "We return the amount within five days.": (
            "I want a refund|how do I get my money back|I was charged twice|my bill is wrong",
            "please reimburse me|you took two payments|the invoice is too high"
            "|can you repay what this cost|there is an extra fee on my card",
        ),
        "The courier's page shows where it is.": (
            "where is my order|my parcel has not arrived|when is it delivered|track my shipment",
            "the package never came|still waiting for the box|has it been dispatched yet"
            "|the postman brought nothing|how long does shipping take",
        ),
        "Go to Settings and choose Leave.": (
            "cancel my subscription|I want to close my account|how do I unsubscribe|stop my plan",
            "terminate my membership|I wish to quit the service|end the contract"
            "|don't renew me next year|delete me from your club",
        ),
    },
    "hotel": {
        "From seven to ten, on the ground floor.": (
            "when is breakfast|where can I eat|is the restaurant open|do you serve food",
            "I am hungry|what time is the buffet|can we get coffee and toast"
            "|are meals included|where is the dining room",
        ),
        "There is a garage behind the building.": (
            "where can I park|do you have parking|I am coming by car|is there space for my van",
            "where do I leave the vehicle|we are driving there|any room for a motorbike"
            "|can my truck stay overnight|is there a lot for automobiles",
        ),
        "The code is printed on your key card.": (
            "what is the wifi password|how do I get online|is there internet"
            "|my laptop will not connect",
            "I need the wireless network|no web access on my computer|can I check my email here"
            "|do you offer broadband|the router gives no signal",
        ),
        "Animals under ten kilos are welcome.": (
            "can I bring my dog|are pets allowed|I travel with a cat|may my puppy stay",
            "we have a small terrier|is a kitten okay|can the rabbit come too"
            "|my poodle goes everywhere with me|do you accept hamsters",
        ),
    },
}


def request(question: str, answers: list[str], chance: random.Random) -> dict[str, Any]:
    shuffled = chance.sample(answers, len(answers))
    return {
        "context": f"{chance.choice(GREETINGS)}{question}?{chance.choice(THANKS)}",
        "candidates": [{"id": str(answers.index(text)), "text": text} for text in shuffled],
    }


def run(topic: str, seed: int, **settings: Any) -> tuple[float, float]:
    """The share of right answers among the last that were rated, and for rephrased questions."""
    model, chance = Model.train(task="rerank", seed=seed, **settings), random.Random(seed)
    answers, right = list(TOPICS[topic]), []
    asked, rephrased = (
        [each[side].split("|") for each in TOPICS[topic].values()] for side in (0, 1)
    )
    for _ in range(RATINGS):
        wanted = chance.randrange(len(answers))
        shown = model.predict(request(chance.choice(asked[wanted]), answers, chance))
        right.append(shown.chosen == str(wanted))
        model.learn(shown, loss=float(not right[-1]))
    tested = [
        model.predict(request(question, answers, chance), learn=False).chosen == str(wanted)
        for wanted, questions in enumerate(rephrased)
        for question in questions * 5
    ]
    return 100 * statistics.mean(right[-LAST:]), 100 * statistics.mean(tested)


def scores(topic: str, encoder: str | None) -> dict[str, object]:
    settings = {"encoder": encoder} if encoder else {}
    rated, rephrased = zip(*(run(topic, seed, **settings) for seed in range(SEEDS)), strict=True)
    return {"Topic": topic, "Encoder": encoder or "none"} | {
        f"Last {LAST} of {RATINGS:,} ratings": statistics.mean(rated),
        "Rephrased": statistics.mean(rephrased),
    }


if __name__ == "__main__":
    print_table(
        "Percent right", [scores(it, own) for own in (None, *sys.argv[1:]) for it in TOPICS]
    )
