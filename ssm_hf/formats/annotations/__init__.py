"""Tables of what happened when."""

from ssm_hf.formats.annotations import boris, frame_table, segment_table

ANNOTATION_FORMATS = (boris.FORMAT, segment_table.FORMAT, frame_table.FORMAT)
