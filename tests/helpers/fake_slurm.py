"""Stands in for squeue and sacct: `fake_slurm.py FOLDER PROGRAM OPTIONS...` answers from FOLDER/PROGRAM.json.

That file holds the `release`, the `rows`, and perhaps an `error`. A row is a mapping of fields, or a raw line.
"""

import json
import os
import re
import sys
from pathlib import Path

GAP = "\x1f"
ADDED_TO_SACCT = {"StdOut": "24.05", "StdErr": "24.05", "SLUID": "24.11"}


def after(options, flag):
    return options[options.index(flag) + 1] if flag in options else ""


def is_selected(row, ids):
    named = (row.get(field, "") for field in ("JobID", "JobIDRaw", "ArrayJobID", "HetJobID"))
    return not ids or any(re.split("[_+]", id)[0] in ids for id in named)


def main(folder, program, *options):
    answer = json.loads(Path(folder, f"{program}.json").read_text())
    if options == ("--version",):
        print(f"slurm {answer['release']}.1")
        return
    with Path(folder, "calls").open("a") as calls:
        print(program, os.environ.get("SQUEUE_STATES", ""), file=calls)
    fields = (after(options, "-O").replace(f":{GAP}", "") or after(options, "-o")).split(",")
    for field in fields:
        if program == "sacct" and answer["release"] < ADDED_TO_SACCT.get(field, ""):
            sys.exit(f'sacct: error: Invalid field requested: "{field}"')
    if answer["error"]:
        sys.exit(answer["error"])
    ids = set(after(options, "-j").split(",")) - {""}
    end = GAP if program == "squeue" else ""
    sys.stdout.reconfigure(errors="surrogateescape")
    for row in answer["rows"]:
        if isinstance(row, str):
            print(row)
        elif is_selected(row, ids):
            print(GAP.join(row[field] for field in fields) + end)


if __name__ == "__main__":
    main(*sys.argv[1:])
