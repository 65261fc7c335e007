"""Readers of input files: JSON Lines, JSON, CSV, TSV, workbooks, and Telegram, WhatsApp and Discord exports."""

from .messages import read_messages, read_texts
from .options import ReadOptions
from .rows import Row, prefix_error_location
from .sources import SourceFile
from .tables import read_rows

__all__ = ["ReadOptions", "Row", "SourceFile", "prefix_error_location", "read_messages", "read_rows", "read_texts"]
