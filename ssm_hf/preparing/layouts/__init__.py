"""A module for each way in which a source can be laid out. It is read by the first of `LAYOUTS` that recognises it."""

from ssm_hf.preparing.layouts import datasets, epic, lab, lstr, mstcn, thumos, tvseries

LAYOUTS = (datasets.LAYOUT, mstcn.LAYOUT, epic.LAYOUT, thumos.LAYOUT, tvseries.LAYOUT, lstr.LAYOUT, lab.LAYOUT)
