"""The rule-based system: keywords for the team, and patterns for the order and the tone."""

import re

from evalstand import trace

KEYWORDS = {
    "billing": ["charge", "refund", "invoice", "card", "paid", "pay", "price", "fee", "receipt", "subscription"],
    "shipping": ["deliver", "parcel", "tracking", "courier", "box", "customs", "driver", "address"],
    "account": ["account", "log in", "login", "password", "profile", "username", "email", "verification"],
    "technical": ["crash", "error", "app", "load", "freeze", "frozen", "button", "api", "screen"],
}


def route(ticket):
    with trace("match keywords", input=ticket, cost_usd=0) as node:
        text = ticket.lower()
        hits = {team: [word for word in words if re.search(rf"\b{word}", text)] for team, words in KEYWORDS.items()}
        node.output = {team: words for team, words in hits.items() if words}
    best = max(hits, key=lambda team: len(hits[team]))
    return best if hits[best] else "unknown"


def extract(ticket):
    with trace("find the order", input=ticket, cost_usd=0) as node:
        found = re.search(r"\bA\d{4}\b", ticket)
        order = node.output = found and found[0]
    is_angry = re.search(r"!|\?\?|\b[A-Z]{5,}\b", ticket)
    return {"order": order, "tone": "angry" if is_angry else "terse" if ticket[0].islower() else "plain"}
