"""Seeded edits of IR text, of the kinds that a hand makes."""

import random
import re

TOKEN = re.compile(r'"[^"\n]*"|[%@#!]?[A-Za-z_][\w.]*|%\d+|-?\d+|\S')
NUMBERS = ["0", "1", "-1", "2", "3", "7", "33", "1024", "2147483648", "9223372036854775807"]
STRINGS = ['""', '"n"', '"d0"', '"n*n"', '"1//0"', '"i9"', '"-1"', '"é\\0A"', '"\\FF"']


def kind_of(token):
    return (
        "number"
        if token[-1].isdigit() and token[0] in "-0123456789"
        else token[0]
        if token[0] in '"%'
        else "other"
    )


def mutate(text, seed):
    chance = random.Random(seed)
    for _ in range(chance.choice([1, 1, 2])):
        edit = chance.choices([replace_token, replace_digits, edit_lines, cut], [6, 6, 2, 1])[0]
        text = edit(text, chance)
    return text


def replace_token(text, chance):
    tokens = [each for each in TOKEN.finditer(text) if len(each[0]) > 1 or each[0].isdigit()]
    old = chance.choice(tokens)
    kind = kind_of(old[0])
    choices = [
        each[0] for each in chance.sample(tokens, len(tokens) // 4) if kind_of(each[0]) == kind
    ]
    new = chance.choice(choices + {"number": NUMBERS, '"': STRINGS}.get(kind, [""]))
    if chance.random() < 0.3:
        return text.replace(old[0], new)
    return text[: old.start()] + new + text[old.end() :]


def replace_digits(text, chance):
    """Also inside types and strings, where extents, layouts and addresses are."""
    old = chance.choice(list(re.finditer(r"(?<![%\w])\d+", text)))
    return text[: old.start()] + chance.choice(NUMBERS) + text[old.end() :]


def edit_lines(text, chance):
    lines = text.split("\n")
    line = lines.pop(chance.randrange(len(lines)))
    for _ in range(chance.randint(0, 2)):
        lines.insert(chance.randrange(len(lines)), line)
    return "\n".join(lines)


def cut(text, chance):
    start = chance.randrange(len(text))
    return text[:start] + text[start + chance.randint(1, 30) :]
