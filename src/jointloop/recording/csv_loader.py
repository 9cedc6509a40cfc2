"""Load a recording from a CSV file with a time column, and columns such as `JOINT.position` and `JOINT.target`."""

import contextlib
import csv
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.recording.series import MAX_SAMPLE_COUNT, Recording, clean_samples
from jointloop.utils import files
from jointloop.utils.arrays import Array

# These names are the CSV format. Titles are compared without case and punctuation.
_SECONDS_BY_TIME_TITLE = {
    name + unit: seconds
    for name in ("time", "t", "stamp", "timestamp")
    for unit, seconds in {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}.items()
}
_SIGNAL_ALIASES = {
    "position": ("position", "pos", "q", "qpos"),
    "velocity": ("velocity", "vel", "dq", "qvel"),
    "target": ("target", "qdes", "qtarget", "positiontarget", "targetposition"),
    "effort": ("effort", "torque", "tau"),
    "kp": ("kp",),
    "kd": ("kd",),
}
_DELIMITERS = ",;\t|"

_MAX_HEADER_LINE = 30
_MAX_LINE_LENGTH = 2**20
_MAX_FILE_SIZE_MB = 8192
_MAX_SAMPLE_PERIOD_S = 0.5

SignalComponents = Mapping[str, Sequence[str]]
"""For each signal, the joints or axes that have a column of it."""


@dataclass(frozen=True)
class CsvTable:
    """The columns that were read from a CSV file. An empty cell is NaN."""

    time: Array
    """The time of each row, in seconds from the earliest."""
    signals: dict[str, Array]
    """Each signal that the file has, as [row, joint or axis]."""
    unread_titles: list[str]

    def find_sampled_rows(self, signal: str) -> Array:
        """Return a mask of the rows that have any value of `signal`. Signals may be sampled at different rates."""
        return ~np.isnan(self.signals[signal]).all(axis=1)


@dataclass(frozen=True)
class _Header:
    line_number: int
    titles: list[str]
    delimiter: str


def read_csv_recording(path: Path, joints: tuple[str, ...]) -> Recording:
    """Return the states and targets of `joints`, with the gains if the file has columns of both kp and kd."""
    table = read_csv_table(
        path, dict.fromkeys(("position", "target"), joints), dict.fromkeys(("velocity", "kp", "kd"), joints)
    )
    signals = table.signals
    notes: list[str] = []
    rows = table.find_sampled_rows("position")
    velocity = signals["velocity"][rows] if "velocity" in signals else None
    states = clean_samples(f"the positions in {path}", table.time[rows], signals["position"][rows], velocity, notes)
    rows = table.find_sampled_rows("target")
    targets = clean_samples(f"the targets in {path}", table.time[rows], signals["target"][rows], None, notes)
    gains = None
    if "kp" in signals and "kd" in signals:
        gains = _get_constant_gain(table, "kp", path), _get_constant_gain(table, "kd", path)
    notes = [note.replace(f" in {path}", "") for note in notes]  # notes are stored, and must not contain directories
    return Recording(str(path), states, targets, gains, notes=notes)


def read_csv_table(path: Path, required: SignalComponents, optional: SignalComponents) -> CsvTable:
    """Read the time column and the columns of these signals. An `optional` signal has all of its columns, or none."""
    with _open_csv(path) as (lines, header):
        titles = [_normalize_title(title) for title in header.titles]
        time_columns = [index for index, title in enumerate(titles) if title in _SECONDS_BY_TIME_TITLE]
        if len(time_columns) > 1:
            time_titles = join_names(header.titles[index] for index in time_columns)
            raise InputError(f"{path} has {len(time_columns)} columns of time ({time_titles}); keep one")
        columns_by_signal = {
            signal: _find_columns(titles, components, signal, signal in required, path)
            for signal, components in {**required, **optional}.items()
        }
        used_columns = time_columns + [index for columns in columns_by_signal.values() for index in columns]
        values = _parse_rows(lines, header, used_columns, path)
    if len(values) < 2:
        raise InputError(f"{path} is empty: it has {len(values)} rows of numbers, and needs at least 2")

    time = (values[:, 0] - np.nanmin(values[:, 0])) * _SECONDS_BY_TIME_TITLE[titles[time_columns[0]]]
    period_s = np.nanmedian(np.diff(time))
    if period_s > _MAX_SAMPLE_PERIOD_S:
        raise InputError(
            f"{path}: rows are {period_s:g} s apart; if time is not in seconds, name its column time_ms or time_ns"
        )
    signals = {}
    start = 1
    for signal, columns in columns_by_signal.items():
        if columns:
            signals[signal] = values[:, start : start + len(columns)]
        start += len(columns)
    unread_titles = [title.strip() for index, title in enumerate(header.titles) if index not in used_columns]
    return CsvTable(time, signals, [title for title in unread_titles if title])


def read_csv_joints(path: Path) -> tuple[str, ...]:
    """Return the joints that have a column of targets."""
    aliases = sorted(_SIGNAL_ALIASES["target"], key=len, reverse=True)
    alias_pattern = "|".join(r"[\W_]*".join(alias) for alias in aliases)
    pattern = re.compile(rf"(.+?)[\W_]*(?:{alias_pattern})\W*|(?:{alias_pattern})[\W_]*(.+)", re.IGNORECASE)
    with _open_csv(path) as (_, header):
        matches = [pattern.fullmatch(title.strip()) for title in header.titles]
    joints = [match[1] or match[2] for match in matches if match]
    if not joints:
        raise InputError(f"{path} has no columns `JOINT.target`")
    return tuple(dict.fromkeys(joints))


@contextlib.contextmanager
def _open_csv(path: Path) -> Iterator[tuple[Iterator[str], _Header]]:
    """Yield the lines after the header, and the header. Errors in reading them become `InputError`."""
    try:
        files.check_size(path, _MAX_FILE_SIZE_MB)
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = iter(lambda: file.readline(_MAX_LINE_LENGTH), "")
            yield lines, _find_header(lines, path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is neither a bag nor UTF-8 text; save it as CSV in UTF-8") from error
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _normalize_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def _find_header(lines: Iterator[str], path: Path) -> _Header:
    """Consume `lines` up to the first one that has a time column and at least two other titles."""
    for line_number, line in enumerate(islice(lines, _MAX_HEADER_LINE), 1):
        for delimiter in _DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter), [])
            names = [name for name in map(_normalize_title, titles) if name]
            if len(names) > 2 and _SECONDS_BY_TIME_TITLE.keys() & set(names):
                return _Header(line_number, titles, delimiter)
    raise InputError(f"{path} has no header row with a column `time`, and columns `JOINT.position` and `JOINT.target`")


def _find_columns(
    titles: list[str], components: Sequence[str], signal: str, is_required: bool, path: Path
) -> list[int]:
    """Return the index in the normalised `titles` of the column of `signal` for each of `components`."""
    aliases = _SIGNAL_ALIASES.get(signal, [_normalize_title(signal)])
    matches = {}
    for component in components:
        name = _normalize_title(component)
        accepted_titles = {title for alias in aliases for title in (name + alias, alias + name)}
        matches[component] = [index for index, title in enumerate(titles) if title in accepted_titles]
    if duplicates := [component for component, columns in matches.items() if len(columns) > 1]:
        raise InputError(f"{path} has two columns for the {signal} of {join_names(duplicates)}")
    missing_titles = [f"{component}.{signal}" for component, columns in matches.items() if not columns]
    if missing_titles and (is_required or len(missing_titles) < len(components)):
        raise InputError(f"{path} lacks the columns {join_names(missing_titles)}")
    return [columns[0] for columns in matches.values() if columns]


def _parse_rows(lines: Iterator[str], header: _Header, columns: list[int], path: Path) -> Array:
    """Return the numbers in `columns` as [row, column]. A decimal comma is accepted unless it is the delimiter."""
    values = array("d")
    last_column = max(columns)
    title_count = len(header.titles)
    allows_decimal_comma = header.delimiter != ","
    for line_number, row in enumerate(csv.reader(lines, delimiter=header.delimiter), header.line_number + 1):
        if not any(cell.strip() for cell in row):
            continue
        if len(row) <= last_column or any(cell.strip() for cell in row[title_count:]):
            raise InputError(f"{path}, line {line_number}: the row has {len(row)} cells, but the header {title_count}")
        cells = [row[index].replace(",", ".") if allows_decimal_comma else row[index] for index in columns]
        try:
            values.extend([float(cell.strip() or "nan") for cell in cells])
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from None
        if len(values) > MAX_SAMPLE_COUNT * len(columns):
            raise InputError(f"{path} has more than the limit of {MAX_SAMPLE_COUNT:,} rows")
    return np.frombuffer(values).reshape(-1, len(columns))


def _get_constant_gain(table: CsvTable, gain_name: str, path: Path) -> Array:
    values = table.signals[gain_name]
    values = values[~np.isnan(values).any(axis=1)]
    if not len(values) or np.ptp(values, axis=0).any():
        raise InputError(f"{gain_name} must be the same in every row of {path}; use one file for each gain setting")
    return values[0]
