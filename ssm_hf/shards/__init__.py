"""Prepared data: each recording's rows, in Arrow files that `datasets` opens, and one table of labels in seconds."""
