"""The Hugging Face Hub refused a request, or could not be reached."""

from watcher.model.causes import Cause, Tip

_UPLOAD = 'to upload, use a write token (HF_TOKEN), and a hub_model_id such as "you/model" that you may write to'

CAUSES = (
    Cause(
        "hub",
        "the repository is gated",
        fragments=("gatedrepoerror", "gated repo"),
        advice=("accept the model's licence on its page, and give the job that account's token (HF_TOKEN)",),
        examples=("OSError: You are trying to access a gated repo.",),
        look_alikes=("gated linear unit",),
        misleads=True,
    ),
    Cause(
        "hub",
        "the Hugging Face Hub limits the job's requests",
        fragments=("429…huggingface.co", "hfhubhttperror: 429"),
        advice=("download once before the run, then set HF_HUB_OFFLINE=1; a token (HF_TOKEN) raises the limit",),
        examples=("HfHubHTTPError: 429 Client Error: Too Many Requests for url: https://huggingface.co/api/models",),
        look_alikes=("HTTPError: 429 from api.wandb.ai",),
        pattern=r"\b429 ",
    ),
    Cause(
        "hub",
        "the Hugging Face Hub could not be reached",
        fragments=(
            "connect to 'https://huggingface.co",
            "host='huggingface.co'",
            "offlinemodeisenabled",
            "localentrynotfounderror",
            "couldn't reach…on the hub",
        ),
        advice=("check the node's network and proxy; or download first, and give the local path",),
        examples=("OSError: We couldn't connect to 'https://huggingface.co' to load this file",),
        look_alikes=("Connected to huggingface.co",),
        misleads=True,
    ),
    Cause(
        "hub",
        "the name is neither a folder nor a repository",
        fragments=("hfvalidationerror", "is not a valid model identifier", "load it from 'https://huggingface.co"),
        advice=(
            "if it is meant as a local path, check that the folder exists and holds the model's files",
            "otherwise check the name, and the token (HF_TOKEN) if it is private",
        ),
        examples=(
            "HFValidationError: Repo id must be in the form 'repo_name' or 'namespace/repo_name': './out/final'.",
        ),
        look_alikes=("Repo id: me/model",),
        misleads=True,
    ),
    Cause(
        "hub",
        "the Hugging Face Hub refused a request",
        fragments=(
            "hfhubhttperror",
            "repositorynotfounderror",
            "repository not found for url",
            "token has the correct permissions",
            "token is required",
            "localtokennotfounderror",
            "entrynotfounderror",
            "for url…huggingface.co",
            "huggingface_hub.errors",
            "exist on the hub",
            "on the hugging face hub",
            "invalid user token",
        ),
        advice=(
            Tip(_UPLOAD, unless=("loading", "tokenising")),
            Tip("to download, check the name, the token and the model's licence", unless=("saving", "trained")),
            Tip("the weights are still in {checkpoint}: upload them by hand", when="checkpoint"),
        ),
        examples=("huggingface_hub.errors.HfHubHTTPError: 403 Forbidden: You don't have the rights",),
        look_alikes=("wandb.errors.UsageError: No API key configured",),
        general=True,
    ),
)
