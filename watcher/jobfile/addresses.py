"""Reads the keys that name a job on an engine. Each gives one plain form, which is safe in a URL's path or query."""

import re

_CONTAINER = r"(?a)/?(\w[\w.-]{0,254})"  # sft, 3f2a9c1d, or /sft as `docker inspect` prints it
_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_NAMESPACE = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_KINDS = {
    "job": "job",
    "jobs": "job",
    "job.batch": "job",
    "jobs.batch": "job",
    "pod": "pod",
    "pods": "pod",
    "po": "pod",
}
_SELECTORS_OF_KINDS = {"pytorchjob": "training.kubeflow.org/job-name", "jobset": "jobset.sigs.k8s.io/jobset-name"}
_SELECTOR = r"(?a)(?=.*(?:=| in ?\())\w[\w./=!,() -]{0,999}"  # app=sft,role!=eval, or app in (sft, dpo)
# 6810a1…, alice/6810a1…, or https://huggingface.co/jobs/alice/6810a1…?tab=logs
_HF_JOB = r"(?a)(?:(?:https?://)?[\w.:-]+/jobs/)?((?:\w[\w.-]{0,95}/)?\w[\w-]{0,63})/?(?:[?#]\S*)?"


def container(text: str) -> str:
    if match := re.fullmatch(_CONTAINER, text):
        return match[1]
    raise ValueError("write a container's name or id, as `docker ps` shows it")


def kubernetes(text: str) -> str:
    """`job/NAME`, `pod/NAME` or a label selector."""
    if re.fullmatch(_SELECTOR, text):
        return text
    kind, _, name = text.lower().partition("/")
    if kind in _KINDS and re.fullmatch(_NAME, name):
        return f"{_KINDS[kind]}/{name}"
    if (label := _SELECTORS_OF_KINDS.get(kind.partition(".")[0].removesuffix("s"))) and re.fullmatch(_NAME, name):
        return f"{label}={name}"
    raise ValueError("write job/NAME, pod/NAME, or a label selector such as app=sft")


def namespace(text: str) -> str:
    if re.fullmatch(_NAMESPACE, text):
        return text
    raise ValueError("write a namespace, in lower-case letters, digits and hyphens")


def hf_job(text: str) -> str:
    """`ID` or `OWNER/ID`."""
    if match := re.fullmatch(_HF_JOB, text):
        return match[1]
    raise ValueError("write OWNER/ID, or the address of the job's page")
