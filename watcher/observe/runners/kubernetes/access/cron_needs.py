"""What kubectl, and the plug-in that logs it in, need of the user's shell."""

import os

from watcher.model.runner import CronNeeds
from watcher.observe.runners.engines import Deadline
from watcher.observe.runners.kubernetes.access import service_account
from watcher.observe.runners.kubernetes.access.client import Silence
from watcher.observe.runners.kubernetes.access.kubectl import Kubeconfig

_IN_A_POD = CronNeeds(variables=("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"))
_FOR_KUBECTL = (
    "KUBECONFIG",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
_AWS = CronNeeds(
    variables=(
        *("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CA_BUNDLE"),
        *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    ),
    programs=("aws",),
    credentials=("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
)
_GOOGLE = CronNeeds(
    variables=(
        *("CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "CLOUDSDK_CORE_ACCOUNT", "CLOUDSDK_PYTHON"),
        "GOOGLE_APPLICATION_CREDENTIALS",
    ),
    programs=("gcloud",),
    credentials=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
)
_AZURE = CronNeeds(
    variables=(
        *("AZURE_CONFIG_DIR", "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"),
        *("AAD_LOGIN_METHOD", "AAD_SERVICE_PRINCIPAL_CLIENT_ID"),
    ),
    programs=("az",),
    credentials=("AZURE_CLIENT_SECRET", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET"),
)
_BY_PLUG_IN = {"aws": _AWS, "gcloud": _GOOGLE, "kubelogin": _AZURE}  # by a part of its name


def cron_needs() -> CronNeeds:
    if service_account.is_in_use():
        return _IN_A_POD
    programs = _plug_in()
    name = os.path.basename(programs[0]) if programs else ""
    cloud = next((needs for word, needs in _BY_PLUG_IN.items() if word in name), CronNeeds())
    return CronNeeds((*_FOR_KUBECTL, *cloud.variables), ("kubectl", *programs, *cloud.programs), cloud.credentials)


def _plug_in() -> list[str]:
    """The programs that log in. `kubectl oidc-login` runs `kubectl-oidc_login`."""
    try:
        config = Kubeconfig.read(Deadline())
    except Silence:
        return []
    words = config.log_in if config else []
    if words[1:] and os.path.basename(words[0]) == "kubectl":
        return [f"kubectl-{words[1].replace('-', '_')}"]
    return words[:1]
