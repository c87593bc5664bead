"""Which names of parameters, headers and variables stand for a secret."""

import re

_SECRET = re.compile(
    r"(?:.*[^a-z])?(?:(?:api|access|auth|app|client|service)?(?:key|token|secret)"
    r"|pass(?:word|wd)?|pwd|sig(?:nature)?|auth(?:orization)?|cookie|appid)",
    re.IGNORECASE,
)
_CHOOSES_ROWS = re.compile(
    r"(?:.*[^a-z])?(?:"
    r"(?:sort|sorting|order|ordering|group|grouping|by|partition|primary|foreign|row|range|index|join|lookup|filter"
    r"|search|start|end|cache|idempotency|series|date|time|period|dimension|metric|measure|column|field|table|dataset"
    r"|category|item|product|sku|store|shop|site|station|location|region|country|page|next)[^a-z]key"
    r"|(?:page|paging|pagination|next|continuation|cursor|resumption|scroll|sync)[^a-z]token)",
    re.IGNORECASE,
)
"""Keys and tokens that say which rows are wanted, such as `sort_key` and `page_token`."""


def names_a_secret(name: str) -> bool:
    return bool(_SECRET.fullmatch(name)) and not _CHOOSES_ROWS.fullmatch(name)
