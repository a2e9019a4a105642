"""JSON that every parser accepts."""

import json


def dumps(value: object, *, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so each becomes null. Other things that it lacks become text."""
    try:
        return json.dumps(value, indent=indent, default=str, allow_nan=False)
    except ValueError:
        with_nulls = json.loads(json.dumps(value, default=str), parse_constant=lambda name: None)
        return json.dumps(with_nulls, indent=indent)
