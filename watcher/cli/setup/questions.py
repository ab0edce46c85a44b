"""Asks the user at a terminal, again and again until the answer fits."""

import re
from collections.abc import Callable, Sequence
from getpass import getpass

from watcher.support.errors import WatcherError


def ask(question: str, pattern: str, hint: str) -> str:
    return _until_it_fits(input, f"{question}: ", pattern, hint)


def ask_secret(question: str, pattern: str, hint: str) -> str:
    return _until_it_fits(getpass, f"{question} (it is not shown): ", pattern, hint)


def confirm(question: str) -> bool:
    answer = _until_it_fits(input, f"{question} [Y/n] ", r"(?i)y|yes|n|no|", "Answer y or n.")
    return not answer.lower().startswith("n")


def choose(question: str, choices: Sequence[str]) -> int:
    """The index of the choice, which is given by its number or its first word."""
    print(question)
    answers = {}
    for index, choice in enumerate(choices):
        print(f"  {index + 1}  {choice}")
        answers[str(index + 1)] = answers[choice.split()[0].lower()] = index
    answer = ask("Number", f"(?i){'|'.join(answers)}", f"Type a number from 1 to {len(choices)}.")
    return answers[answer.lower()]


def _until_it_fits(read: Callable[[str], str], prompt: str, pattern: str, hint: str) -> str:
    while True:
        try:
            answer = read(prompt).strip()
        except (EOFError, UnicodeDecodeError):
            raise WatcherError("no answer could be read, so nothing was changed") from None
        if re.fullmatch(pattern, answer):
            return answer
        print(hint)
