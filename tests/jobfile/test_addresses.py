import pytest

from watcher.jobfile import addresses

ID = "6810a1f2c3d4e5f6a7b8c9d0"


@pytest.mark.parametrize(
    ("read", "text", "plain"),
    [
        (addresses.container, "/sft_1.a", "sft_1.a"),
        (addresses.kubernetes, "jobs.batch/sft", "job/sft"),
        (addresses.kubernetes, "Pod/sft-0", "pod/sft-0"),
        (addresses.kubernetes, "pytorchjob/sft", "training.kubeflow.org/job-name=sft"),
        (addresses.kubernetes, "app in (sft, dpo),role!=eval", "app in (sft, dpo),role!=eval"),
        (addresses.hf_job, ID, ID),
        (addresses.hf_job, f"https://huggingface.co/jobs/alice/{ID}?tab=logs", f"alice/{ID}"),
    ],
)
def test_each_way_to_write_it_gives_one_plain_form(read, text, plain):
    assert read(text) == plain


@pytest.mark.parametrize("read", [addresses.container, addresses.kubernetes, addresses.namespace, addresses.hf_job])
@pytest.mark.parametrize("text", ["../info", "a/../b", "--server=x", "job/a b", "a=b&watch=true", "sft\nx"])
def test_what_would_change_a_request_is_refused(read, text):
    with pytest.raises(ValueError, match="write "):
        read(text)
