"""The files of SAS, SPSS and Stata, with their value labels, codes for missing and dates."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np
import pandas as pd

from alphatune.data.table import Reading, Table, check_size, readable_as
from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.schema import fold
from alphatune.wording import gist

FORMATS = {
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS portable", "read_por"),
    ".dta": ("Stata", "read_dta"),
}

# The library knows each format only in its commonest widths and styles.
_DATE_FORMATS = re.compile(
    r"%-?(td|d).*|([AEJS]?DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|NLDATE"
    r"|WEEKDAT[EX]|WORDDAT[EX]|[BE]8601DA|IS8601DA|EURDFD[DE])\d*\.?"
)
_DATETIME_FORMATS = re.compile(
    r"%-?t[cC].*|(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|YMDHMS|([BE]|IS)8601D[NTXZ])\d*\.?\d*"
)
_SPSS_PERIODS = re.compile(r"(MOYR|QYR|WKYR)\d*")
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
_NO_ANSWER = re.compile(
    r"\W*(missing|unknown|refus|declined|no answer|no response|no data|(do not|don.?t) know|dk\b|n/?a\b|"
    r"not (applicable|available|answered|asked|ascertained|assessed|done|known|measured|recorded|stated)|"
    r"inapplicable|skipped|prefer not).*"
)


def read_statistical(suffix: str, origin: str, file: IO[bytes], reading: Reading) -> Table:
    """The library reads each declared code for missing, such as SPSS's 99 or Stata's .a, as missing."""
    name, function = FORMATS[suffix]
    library = import_extra("pyreadstat", "stats", f"{origin}: a {name} file")
    read = getattr(library, function)
    options = {"encoding": reading.encoding} if reading.encoding and suffix != ".por" else {}
    with readable_as(origin, f"a {name} file"):
        if suffix == ".xpt" and file.read().count(b"HEADER RECORD*******MEMB") > 1:
            raise InputError(f"{origin}: it holds several data sets. Export the one to use by itself.")
        try:
            file.seek(0)
            about = read(file, metadataonly=True, **options)[1]
            check_size(origin, about.number_rows or 0, about.number_columns)
            file.seek(0)
            frame, about = read(file, **options, **_date_formats(about.original_variable_types.values()))
            labels = about.variable_value_labels or _catalogue(library, file, about, options)
        except (UnicodeError, library.ReadstatError) as error:
            if not isinstance(error, UnicodeError) and not re.search("encoding|character set", str(error)):
                raise
            raise InputError(f"{origin}: {gist(error)}. Check the member's `encoding`.") from None
        columns = {title: _typed(frame[title], about) for title in frame}
    for title in columns.keys() & labels.keys():
        columns[title] = _labelled(columns[title], labels[title], fold(title), reading)
    frame = pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Table.of(origin, frame.dropna(how="all") if reading.labelled else frame)


def _date_formats(formats: Collection[str | None]) -> dict[str, list[str]]:
    used = sorted(set(filter(None, formats)))
    return {
        "extra_date_formats": [f for f in used if _DATE_FORMATS.fullmatch(f) or _SPSS_PERIODS.fullmatch(f)],
        "extra_datetime_formats": [f for f in used if _DATETIME_FORMATS.fullmatch(f)],
    }


def _catalogue(library: ModuleType, file: IO[bytes], about: Any, options: dict[str, str]) -> dict[str, Any]:
    """SAS keeps value labels in a second file, which has the data's name or is called `formats`."""
    path = Path(getattr(file, "name", ""))
    beside = [path.with_name(f"{stem}.sas7bcat") for stem in (path.stem, "formats") if path.name]
    for catalogue in filter(Path.is_file, beside if path.suffix.lower() in (".sas7bdat", ".xpt") else []):
        known = library.read_sas7bcat(catalogue, **options)[1].value_labels
        used = {
            title: re.sub(r"\d*\.?\d*$", "", f or "") for title, f in about.original_variable_types.items()
        }
        return {title: known[name] for title, name in used.items() if name in known}
    return {}


def _typed(column: "pd.Series[Any]", about: Any) -> "pd.Series[Any]":
    """The library leaves Stata's weeks, months and quarters as counts, and widens its 32-bit floats."""
    if period := re.match(r"%-?t([wmqh])", about.original_variable_types.get(column.name) or ""):
        return column.map(lambda count: _start_of_period(int(count), period[1]), na_action="ignore")
    return column.astype(np.float32) if about.readstat_variable_types[column.name] == "float" else column


def _start_of_period(count: int, unit: str) -> str:
    months, days = (12 * (count // 52), 7 * (count % 52)) if unit == "w" else (count * _STATA_MONTHS[unit], 0)
    return str(np.datetime64("1960-01") + np.timedelta64(months, "M") + np.timedelta64(days, "D"))


def _labelled(
    column: "pd.Series[Any]", labels: Mapping[Any, str], name: str, reading: Reading
) -> "pd.Series[Any]":
    """Codes become their labels. A quantity stays one, less any value that is labelled as no answer."""
    no_answer = [code for code, label in labels.items() if _NO_ANSWER.fullmatch(fold(label))]
    name = next((fold(new) for old, new in reading.rename.items() if fold(old) == name), name)
    if name in reading.categories:
        is_coded = not {fold(label) for label in labels.values()}.isdisjoint(
            map(fold, reading.categories[name])
        )
    else:
        meanings, unlabelled = len(labels) - len(no_answer), column[~column.isin(list(labels))].nunique()
        is_coded = meanings >= max(2, 2 * unlabelled) and not reading.rows_apart
    if not is_coded:
        return column.mask(column.isin(no_answer))

    def meaning(code: Any) -> str:
        return labels.get(code) or (code if isinstance(code, str) else f"code {code:.15g}")

    return column.astype(object).map({code: meaning(code) for code in column.dropna().unique().tolist()})
