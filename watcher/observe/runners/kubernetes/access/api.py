"""The requests that a check makes. It needs to list pods and events, and to get Jobs and logs."""

import re
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from watcher.observe.runners.engines import Body, Deadline
from watcher.observe.runners.kubernetes.access import service_account
from watcher.observe.runners.kubernetes.access.client import Client, Denial, Silence, Site
from watcher.observe.runners.kubernetes.access.kubectl import Kubectl
from watcher.observe.runners.kubernetes.access.once import Once
from watcher.observe.runners.kubernetes.objects import ClusterEvent, KubeJob, Listing, Pod
from watcher.support.errors import WatcherError

T = TypeVar("T")

_LARGEST_ANSWER = 64 * 2**20
_LARGEST_LISTING = 500  # a namespace with more is asked about one job at a time
_SILENT_NODES_OF_AN_OUTAGE = 3
_FAIR_SECONDS = 3
_EQUALITY = r"([\w./-]+)==?([\w.-]*)"  # app=sft
_GROUPS = {"jobs": "/apis/batch/v1"}


class Session:
    """What the jobs of one check share."""

    def __init__(self, has_many_jobs: bool) -> None:
        self.client: Client = service_account.ServiceAccount() if service_account.is_in_use() else Kubectl()
        self.has_many_jobs = has_many_jobs  # then one listing of a namespace costs less than a request for each
        self.once = Once()
        self.silent_nodes: set[str] = set()


class Api:
    """For one job, in its namespace."""

    def __init__(self, session: Session, site: Site, deadline: Deadline) -> None:
        self.site, self._session, self._deadline = site, session, deadline

    def pods_named(self, name: str) -> list[Pod]:
        pods = self._shared("pods", Pod)
        if pods is None:
            pods = self._list("pods", Pod, fieldSelector=f"metadata.name={name}").items
        return [pod for pod in pods if pod.metadata.name == name]

    def pods_labelled(self, selector: str) -> list[Pod]:
        terms = [re.fullmatch(_EQUALITY, term.strip()) for term in selector.split(",")]
        if not all(terms) or (pods := self._shared("pods", Pod)) is None:
            return self._list("pods", Pod, labelSelector=selector).items
        wanted = {(term[1], term[2]) for term in terms if term}
        return [pod for pod in pods if wanted <= pod.metadata.labels.items()]

    def job(self, name: str) -> KubeJob | None:
        """None if there is no such Job."""
        if (jobs := self._shared("jobs", KubeJob)) is not None:
            return next((job for job in jobs if job.metadata.name == name), None)
        try:
            return self._decoded(f"{self._path('jobs')}/{quote(name, safe='')}", KubeJob)
        except Denial as error:
            if error.reason == "NotFound":
                return None
            raise

    def events(self, name: str, uid: str = "") -> list[ClusterEvent] | None:
        """An object's, the latest last. None if they may not be read. Some events name no uid."""
        try:
            events = self._all("events", ClusterEvent)
            if events is None:
                events = self._list("events", ClusterEvent, fieldSelector=f"involvedObject.name={name}").items
        except Denial as error:
            if error.reason in ("Forbidden", "NotFound"):
                return None
            raise
        named = [event for event in events if event.involved_object.name == name]
        own = [event for event in named if not uid or event.involved_object.uid in (uid, "")]
        return sorted(own, key=lambda event: event.at)

    def log(self, pod: str, node: str, most_bytes: int, seconds: float | None, **query: str | int) -> Body:
        """A log comes from the pod's node. One that has not answered is not waited for again."""
        silent = self._session.silent_nodes
        if node in silent or len(silent) >= _SILENT_NODES_OF_AN_OUTAGE:
            raise Silence
        path = f"{self._path('pods')}/{quote(pod, safe='')}/log?{urlencode(query)}"
        deadline = Deadline(min(seconds, self._deadline.left)) if seconds else self._deadline
        has_a_fair_chance = deadline.left >= _FAIR_SECONDS
        try:
            return self._session.client.get(self.site, path, most_bytes, deadline)
        except Silence:
            if has_a_fair_chance:
                silent.add(node)
            raise

    def _shared(self, resource: str, kind: type[T]) -> list[T] | None:
        return self._all(resource, kind) if self._session.has_many_jobs else None

    def _all(self, resource: str, kind: type[T]) -> list[T] | None:
        """All in the namespace, unless they are too many or may not be listed."""
        try:
            listing = self._list(resource, kind, limit=str(_LARGEST_LISTING))
        except Silence:
            raise
        except WatcherError:
            return None
        return listing.items if listing.is_whole else None

    def _list(self, resource: str, kind: type[T], **query: str) -> Listing[T]:
        return self._decoded(f"{self._path(resource)}?{urlencode(query)}", Listing[kind])  # type: ignore[valid-type]

    def _decoded(self, path: str, kind: type[T]) -> T:
        def ask() -> T:
            body = self._session.client.get(self.site, path, _LARGEST_ANSWER, self._deadline)
            try:
                return msgspec.json.decode(body.data, type=kind)
            except msgspec.DecodeError as error:
                raise WatcherError(f"its answer to {path} makes no sense: {error}") from None

        return self._session.once.get((self.site, path), ask)

    def _path(self, resource: str) -> str:
        return f"{_GROUPS.get(resource, '/api/v1')}/namespaces/{quote(self.site.namespace, safe='')}/{resource}"
