"""Lines to series and progress.

One line becomes an `Entry` in `entries`. That uses `counters` and `bars` for its step and epoch, `labels` for the
names of its numbers, and `phrases` for its wording. `tables` first rewrites a table's row as keys and values.

From all entries, `timeline` picks the progress lines, and `ranks` allows for several processes that write one log.
`metrics` then builds the series, and `progress` says how far the run is, with `scale`, `pace` and `activity`.

`scores` reads the evaluation metrics and rewards of one line.
"""
