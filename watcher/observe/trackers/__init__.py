"""Reads the files of trackers, such as TensorBoard and W&B.

`formats` lists the runs that a path holds, and `runs` chooses the job's. The format's own module then offers that run
as `streams` of rows. `sampling` reads a bounded part of each, `choice` says which names matter, and `numbers` and
`progress` build the series from the rows. `source` does all this for one job.
"""
