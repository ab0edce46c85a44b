"""What a process's command line says that it is."""

import os
import re
from collections.abc import Sequence

from watcher.jobfile.writer import script_name

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish")
_OPTIONS_WITH_A_VALUE = ("-o", "-O", "--rcfile", "--init-file", "-X", "-W")  # of a shell, or of Python
_WRAPPERS = ("nohup", "time", "timeout", "env", "uv", "conda", "mamba", "micromamba", "pixi", "poetry", "xargs")
_LAUNCHERS = ("torchrun", "torch", "accelerate", "deepspeed", "mpirun", "mpiexec", "orterun", "prterun", "horovodrun")
# They run whatever the user gives them, for days, and are no part of it.
_HOSTS = ("jupyter", "notebook", "ipykernel", "ipython", "colab", "marimo", "supervisor", "ray", "pytest", "watcher")
# They may hold a tracker's files, which are other processes' runs.
_VIEWERS = ("tensorboard", "mlflow", "trackio", "gunicorn", "uvicorn", "watcher")
_LOOP = r"(?:^|[;&\s])(?:for|while|until)\s"  # for lr in 1 2; do python train.py $lr; done


class CommandLine:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words) or [""]
        self._executable = os.path.basename(self.words[0]).lstrip("-")  # a login shell is -bash
        self.is_shell = self._executable in _SHELLS
        self.is_python = self._executable.lower().startswith("python")
        self._options, self._operand = self._split()

    @property
    def program(self) -> str:
        """`torchrun`, `jupyter` for `python -m jupyter_server`, and `train.py`."""
        if self._operand.endswith(".py"):
            return os.path.basename(self._operand)
        name = os.path.basename(self._operand) or self._executable
        return re.split(r"[._-]|lab$", name)[0]

    @property
    def is_shell_script(self) -> bool:
        """A file, or a loop that was given as text. An interactive shell has neither."""
        if not self.is_shell or not self._operand:
            return False
        return bool(re.search(_LOOP, self._operand)) if self._is_inline else True

    @property
    def is_python_script(self) -> bool:
        return self.is_python and bool(self._operand) and not self._is_inline and not self.is_host

    @property
    def is_wrapper(self) -> bool:
        if self.is_shell:
            return self._is_inline and not self.is_shell_script
        return self.program in _WRAPPERS

    @property
    def is_launcher(self) -> bool:
        return not self.is_shell and self.program in _LAUNCHERS

    @property
    def is_host(self) -> bool:
        return not self.is_shell and self.program in _HOSTS

    @property
    def is_viewer(self) -> bool:
        return not self.is_shell and self.program in _VIEWERS and "run" not in self.words  # `mlflow run` trains

    @property
    def name(self) -> str:
        if self._is_inline:
            return script_name([self._executable, *re.split(r"[\s;&|]+", self._operand)])
        if "-m" in self._options:
            return script_name(["-m", self._operand])
        return script_name([self._operand or self._executable])

    @property
    def _is_inline(self) -> bool:
        return any(re.fullmatch(r"-[a-zA-Z]*c[a-z]*", option) for option in self._options)  # -c, or -lc

    def _split(self) -> tuple[list[str], str]:
        """An interpreter's own options, and the script, the module or the text that it runs."""
        options: list[str] = []
        for word in self.words[1:] if self.is_shell or self.is_python else ():
            if not word.startswith(("-", "+")) and not (options and options[-1] in _OPTIONS_WITH_A_VALUE):
                return options, word
            options.append(word)
        return options, ""
