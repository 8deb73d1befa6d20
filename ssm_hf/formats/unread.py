"""Formats that labs hold and that are not read, each with the export to make."""

from collections.abc import Iterable
from pathlib import Path

from ssm_hf.errors import InputError

_UNREAD = {
    (".nwb",): ("an NWB file", "Write its tracks or time series to CSV with pynwb, or its pose to .slp with sleap-io"),
    (".boris",): ("a BORIS project", "In BORIS, export the aggregated events as CSV, TSV or xlsx"),
    (".eaf",): ("an ELAN file", "In ELAN, export it as tab-delimited text"),
    (".mat",): ("a MATLAB file", "In MATLAB, save it as CSV with writetable or writematrix"),
    (".cwa",): ("an Axivity recording", "In OmGui, export the raw data as CSV"),
    (".gt3x", ".agd"): ("an ActiGraph recording", "In ActiLife, export the raw data as CSV"),
    (".edf", ".bdf"): ("an EDF or BDF recording", "Export its signals as CSV, as MNE or EDFbrowser can"),
    (".pkl", ".pickle", ".joblib", ".pt", ".pth"): (
        "a pickle, whose opening can run code",
        "In the program that made it, save tables as CSV and features with numpy.save",
    ),
    (".npz",): ("an archive of arrays", "Save each recording's [rows, width] with numpy.save"),
    (".xls", ".ods", ".numbers"): ("a kind of workbook", "Save or export the table as .xlsx or CSV"),
    (".zip",): ("an archive", "Unpack it"),
}


def refuse_unread(paths: Iterable[Path]) -> None:
    """Raise for the first of these files that is in such a format."""
    for path in paths:
        for suffixes, (name, mend) in _UNREAD.items():
            if path.suffix.lower() in suffixes:
                raise InputError(f"{path}: is {name}, and {path.suffix.lower()} files cannot be read. {mend}.")
