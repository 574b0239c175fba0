"""What a column's name says of its content."""

import re
from collections.abc import Sequence

# What a row is, or belongs to. In the singular: `trials` and `samples` are counts.
_THING = (
    "subject|subj|participant|patient|respondent|person|individual|donor|animal|mouse|rat|student|customer|user|"
    "sample|specimen|case|record|item|entry|observation|obs|row|serial|run|trial|session|visit|block|frame|step|"
    "replicate|rep|batch|lot|plate|well|site|station|experiment|label|class|cluster|group|category|target|"
    "zip|postal|postcode|fips|barcode|entrez|gene|flight|ticket|invoice"
)
_NUMBERING = "id|no|nr|num|number|code|index|idx|names?|#"
# These match a name as `plain_words` spells it.
IDENTIFIER = re.compile(
    rf"(({_THING}) ?({_NUMBERING})?|.* ({_THING}) ?({_NUMBERING})|.* id|id .*|"
    r"[cefgipsu]?id|[gu]uid|p[mt]id|seqn|mrn|no|nr|#|index|idx|level \d|unnamed \d+)"
)
NEVER_MEASURED = re.compile(  # Even with fractions: run 1.1 and run 1.10.
    rf"(.* )?(id|date|datetime|timestamp)|({_THING}) ?(id|no|nr|code|name|#)|batch|run|subject|unnamed 0( \d+)?"
)
_CYTOMETER = re.compile(r"[fs]sc[-._ ]?[ahw]|fsc|fs (lin|int)|(event|cell)[ _]length", re.IGNORECASE)
_WORD_BREAK = re.compile(r"(?:[^\w#]|_)+|(?<=[a-z])(?=I[dD]$|[A-Z][a-z])")


def is_identifier(name: object) -> bool:
    return IDENTIFIER.fullmatch(plain_words(str(name))) is not None


def is_never_measured(name: str) -> bool:
    return NEVER_MEASURED.fullmatch(plain_words(name)) is not None


def is_cytometry(names: Sequence[str]) -> bool:
    return any(map(_CYTOMETER.fullmatch, names))


def plain_words(name: str) -> str:
    """In small letters, with single spaces between the words."""
    return _WORD_BREAK.sub(" ", name).strip().lower()
