"""Keeps the runtime's tables bounded, and plain dictionaries, whose look-ups cost least."""

REMEMBERED = 1024  # Entries in each table. One that is forgotten costs a new trace.


def remember[Key, Value](table: dict[Key, Value], key: Key, value: Value) -> Value:
    """Forgets the older half of a table that is full."""
    if len(table) >= REMEMBERED:
        for old in list(table)[: REMEMBERED // 2]:
            table.pop(old, None)
    table[key] = value
    return value
