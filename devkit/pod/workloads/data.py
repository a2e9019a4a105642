"""A tiny made-up task, which a small model learns in a dozen steps and cannot guess."""

import random

NAMES = "Emma Liam Olivia Noah Ava Lucas Mia Ethan Sofia Leo Nora Adam Ruby Omar Ivy Hugo"
CITIES = "Paris London Tokyo Berlin Madrid Rome Cairo Sydney Dublin Vienna Boston Moscow"

Fact = tuple[str, str]  # a name, and the city in which that person lives


def split(held_out: int) -> tuple[list[Fact], list[Fact]]:
    """The facts to train on, and those to judge by. The split is the same for every seed."""
    facts = [(name, city) for name in NAMES.split() for city in CITIES.split()]
    random.Random(0).shuffle(facts)
    return facts[held_out:], facts[:held_out]
