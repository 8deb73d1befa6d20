"""Tables of what happened when."""

from ssm_hf.formats.annotations import boris, elan, event_log, frame_table, segment_table

ANNOTATION_FORMATS = (boris.FORMAT, elan.FORMAT, event_log.FORMAT, segment_table.FORMAT, frame_table.FORMAT)
