"""The parts of `python -m scripts.benchmark_speed`.

`jobs/` lists the table's lines, each a figure of one process beside a figure of another. A process is a command or a
function of `timed/`. `bench` starts those that are asked for, `cost` measures them, and `simulate` writes their inputs.
"""
