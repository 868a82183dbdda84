"""Files to frames, and shots and traces to files."""

from rtpredict.archive.archive import Archive, open_archive
from rtpredict.archive.writing import trace_writer, write_shots

__all__ = ["Archive", "open_archive", "trace_writer", "write_shots"]
