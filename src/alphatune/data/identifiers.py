"""Telling columns that name people or number records from columns of codes and quantities."""

import re
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from alphatune.data.cells import MISSING, Cells
from alphatune.schema import COMMON, MAX_COLUMNS

_PERSONAL = re.compile(
    r"(.*[^a-z])?(id|uuid|guid|mrn|ssn|iban|e-?mail|phone|telephone|address|(first|last|full|sur|user)?name)"
    r"|id[^a-z].*|unnamed: \d+"
)
_NUMBERING = re.compile(
    r"(.*[^a-z])?(number|num|nbr|no|nr|index|idx|record|row|key|code|serial|case|patient)\.?|#"
)
_FLAGS = {"yes", "no", "y", "n", "true", "false"}
_CONVINCING_ROWS = 50
_SUBJECT = (
    "(patient|pat|pt|subject|subj|usubj|participant|person|user|customer|cust|client|member|employee|account"
    "|acct|policy|household|claimant|borrower|insured|student|policyholder|beneficiary|bene|enrollee|donor"
    "|respondent|subscriber|patienten|kunden?|nhs)"
)
_NAMES_SUBJECT = re.compile(
    rf"(.*[^a-z])?{_SUBJECT}[^a-z]*(id|uid|uuid|guid|number|nummer|num|nbr|no|nr|key|code|ref|hash|token)\.?"
    r"|patient|subject|subj|participant|customer|client|policyholder|household|pid|pseudonym"
    r"|(.*[^a-z])?(mrn|ssn|empi)"
)
_SERIAL = re.compile(r"(.*[^a-z])?(number|nbr|no|nr|key)\.?")
_CODE = re.compile(r".*[a-z].*[^a-z]id|id[^a-z].*[a-z].*")
_MOST_CODES = 30


def kind_by_title(title: str, cells: Cells) -> Literal["identifier", "category"] | None:
    """What a column is, where its title and the pattern of its values together show that."""
    first = cells.numbers[:_CONVINCING_ROWS].tolist()
    if first[0] % 1 > 0 or (len(set(first)) < len(first) and not _may_identify(title)):
        return None  # A fraction or a repeat in the first rows settles most columns of a wide table.
    name = _words(title)
    numbers = cells.numbers[~np.isnan(cells.numbers)]
    if name.isdigit() or (numbers != np.floor(numbers)).any():
        return None
    if (_FLAGS | MISSING).issuperset(cells.words) and ((numbers == 0) | (numbers == 1)).all():
        return None
    distinct = len(pd.unique(numbers)) + len(set(cells.words) - MISSING)
    if _PERSONAL.fullmatch(name):
        # `ward_type_id` with four values is a code. A few patients with many rows each are still patients.
        is_few = distinct <= min(_MOST_CODES, (~cells.missing).sum() / (2 * COMMON))
        return "category" if is_few and _CODE.fullmatch(name) and not names_subject(title) else "identifier"
    if cells.has_words:
        return "identifier" if names_subject(title) and distinct > _MOST_CODES else None
    if len(numbers) < 2 * COMMON:
        return None
    if distinct < len(numbers):  # One patient's or one order's number may stand in several rows.
        is_serial = _SERIAL.fullmatch(name) and distinct > _MOST_CODES and np.median(numbers) >= 10_000
        is_subject = names_subject(title) and distinct > _MOST_CODES
        return "identifier" if is_serial or is_subject else None
    crowded = np.ptp(numbers) < 3 * len(numbers)
    one_length = numbers.min() >= 1e7 and len(str(int(numbers.min()))) == len(str(int(numbers.max())))
    is_convincing = len(numbers) >= _CONVINCING_ROWS and (crowded or one_length)
    return "identifier" if _NUMBERING.fullmatch(name) or is_convincing else None


def names_subject(title: str) -> bool:
    """Whether the title says that the column names a person or an account."""
    return _NAMES_SUBJECT.fullmatch(_words(title)) is not None


@lru_cache(maxsize=MAX_COLUMNS)
def _may_identify(title: str) -> bool:
    """Whether the title could mark as identifiers even numbers that repeat."""
    name = _words(title)
    return any(pattern.fullmatch(name) for pattern in (_PERSONAL, _SERIAL, _NAMES_SUBJECT))


def _words(title: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower()
