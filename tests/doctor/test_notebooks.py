import json
import os
import sys

import pytest
from helpers.user import until

from watcher.doctor import scripts

ARGS = "args = SFTConfig('out', eval_strategy='steps')"


def findings(user, *sources, **more):
    cells = [{"cell_type": "markdown", "source": "# def ("}]
    cells += [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    user.write("a.ipynb", json.dumps({"cells": cells, "nbformat": 4, **more}))
    return [finding.summary for finding in scripts.examine(["a.ipynb"]) if finding.severity != "ok"]


@pytest.mark.parametrize(
    ("sources", "starts"),
    [
        (["!pip install trl\n" + ARGS, "%time SFTTrainer(model, args=args)"], ["cell 2, line 2: eval_strategy"]),
        ([ARGS, "%%time\nSFTTrainer(model, args=args, eval_dataset=rows)"], []),
        (["\n%%capture\nif colab:\n    !pip install \\\n  a b\nx = !ls\nTrainer?\ncd out\nawait go()"], []),
        (["%%html\n<b>", "rest = (7\n  %size)", "text = '''\n!important\n'''", ""], []),
        (["def f(:", "\nimport torch.cuda.amp"], ["cell 2, line 1: it cannot be parsed", "cell 3, line 2: torch.cuda"]),
        (["x = 1\n!python train.py \\\n  --lr 1 | head"], ["cell 2, line 2: "]),
        (["%%bash\ncd out\nnice python train.py"], ["cell 2, line 3: "]),
        ([], []),
    ],
)
def test_traps_in_cells(user, sources, starts):
    found = findings(user, *sources)
    assert {summary.split(": ")[1] for summary in found} == {start.split(": ")[0] for start in starts}
    assert all(any(summary.startswith(f"a.ipynb: {start}") for summary in found) for start in starts)


def test_other_languages_and_damaged_files_are_named(user):
    assert findings(user, "x <- 1", metadata={"kernelspec": {"language": "R"}}) == ["a.ipynb is not a Python notebook"]
    for content in (b"", b'{"cells": [', b"[]", b'{"cells": [{"cell_type": 3}]}', b"[" * 100_000):
        user.write("a.ipynb", content)
        [finding] = scripts.examine(["a.ipynb"])
        assert (finding.severity, "is not a notebook" in finding.summary) == ("unknown", True)


def test_the_notebook_that_holds_the_gpu_is_named(user):
    user.write("ipykernel_launcher.py", "import asyncio; print(flush=True); asyncio.new_event_loop().run_forever()")
    environment = {**os.environ, "JPY_SESSION_NAME": "/home/ann/try lora.ipynb"}
    kernel = user.start(sys.executable, "-m", "ipykernel_launcher", "-f", "kernel-1.json", env=environment)
    until(user.log.read_text)
    user.gpus(f"gpu\nmemory 24000 9000\nproc {kernel.pid} 9000")
    assert "the idle kernel of /home/ann/try lora.ipynb" in user.run("doctor", "--json").stdout
    assert "the idle kernel of /home/ann/try lora.ipynb" in user.run("launch", "--", "true").stderr
