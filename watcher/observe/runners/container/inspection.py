"""The fields of `docker inspect` that are used. The command is never decoded, and the environment only to mask it."""

import msgspec
from msgspec import Struct, field

from watcher.observe.runners.container.api import NOT_FOUND, EngineApi, EngineRefusal
from watcher.support.errors import WatcherError
from watcher.support.secrets import in_variables, unmistakable
from watcher.support.stamps import parse_stamp


class _Answer(Struct, rename="pascal"):
    """Go writes null for an empty list or map."""


class Health(_Answer):
    status: str = ""


class ContainerState(_Answer):
    status: str
    exit_code: int = 0
    oom_killed: bool = field(default=False, name="OOMKilled")
    error: str = ""
    pid: int = 0
    started_at: str = ""
    finished_at: str = ""
    health: Health | None = None


class RestartPolicy(_Answer):
    name: str = ""
    maximum_retry_count: int = 0


class HostConfig(_Answer):
    memory: int = 0
    restart_policy: RestartPolicy | None = None


class ContainerConfig(_Answer):
    env: list[str] | None = None
    hostname: str = ""
    image: str = ""
    tty: bool = False
    working_dir: str = ""


class Mount(_Answer):
    source: str = ""
    destination: str = ""


class GraphDriver(_Answer):
    data: dict[str, str] | None = None


class Container(_Answer):
    id: str
    state: ContainerState
    name: str = ""
    restart_count: int = 0
    config: ContainerConfig = field(default_factory=ContainerConfig)
    host_config: HostConfig = field(default_factory=HostConfig)
    mounts: list[Mount] | None = None
    graph_driver: GraphDriver | None = None
    is_podmans: bool = False  # by the answer's headers

    @property
    def plain_name(self) -> str:
        return self.name.removeprefix("/")

    @property
    def started(self) -> float | None:
        return parse_stamp(self.state.started_at)

    @property
    def finished(self) -> float | None:
        """While it runs again, this is when the attempt before ended."""
        return parse_stamp(self.state.finished_at)

    @property
    def secrets(self) -> list[str]:
        """Those in its environment, which its log may repeat."""
        variables = dict(variable.partition("=")[::2] for variable in self.config.env or [])
        return sorted(unmistakable(in_variables(variables)), key=len, reverse=True)


def inspect(api: EngineApi, name: str) -> Container | None:
    try:
        container = msgspec.json.decode(api.get(f"/containers/{name}/json"), type=Container)
    except EngineRefusal as refusal:
        if refusal.status == NOT_FOUND and "no such container" in str(refusal).lower():  # and not a proxy's 404
            return None
        raise
    except msgspec.MsgspecError as error:
        raise WatcherError(f"{api.address}: its answer cannot be understood ({error})") from None
    container.is_podmans = api.is_podman
    return container
