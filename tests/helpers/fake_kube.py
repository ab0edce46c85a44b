"""Stands in for the API server, and for kubectl: `fake_kube.py FOLDER WORDS...` answers from FOLDER/cluster.json.

Each request is added to FOLDER/calls. `helpers/kube.py` writes the file.
"""

import json
import sys
import time
from urllib.parse import parse_qsl, urlsplit

CODES = {"BadRequest": 400, "Forbidden": 403, "NotFound": 404, "InternalError": 500}


class Refused(Exception):
    pass


def answer(cluster, address):
    if cluster["hangs"] and cluster["hangs"] in address:
        time.sleep(60)
    url = urlsplit(address)
    query = dict(parse_qsl(url.query))
    namespace, resource, *rest = url.path.partition("/namespaces/")[2].split("/")
    right = f"{'get' if rest else 'list'} {'/'.join([resource, *rest[1:]])}"
    if right not in cluster["rights"]:
        raise Refused("Forbidden", f'{resource} is forbidden: User "watcher" cannot {right}')
    items = [item for item in cluster[resource] if item["metadata"].get("namespace", "default") == namespace]
    if not rest:
        return listing([item for item in items if is_selected(item, query)], int(query.get("limit", 10**9)))
    for item in items:
        if item["metadata"]["name"] == rest[0]:
            return log(cluster, rest[0], query) if rest[1:] else json.dumps(item)
    raise Refused("NotFound", f'{resource} "{rest[0]}" not found')


def listing(items, limit):
    return json.dumps({"items": items[:limit], "metadata": {"continue": "more"} if items[limit:] else {}})


def is_selected(item, query):
    if "fieldSelector" in query:
        field, value = query["fieldSelector"].split("=")
        return item[field.partition(".")[0]]["name"] == value
    terms = filter(None, query.get("labelSelector", "").split(","))
    return all(has_label(item["metadata"].get("labels", {}), *term.split("=")) for term in terms)


def has_label(labels, name, value):
    return labels.get(name[:-1]) != value if name.endswith("!") else labels.get(name) == value


def log(cluster, pod, query):
    """An entry is a line or, with no line break, a part of one. Only a line's first entry gets its stamp."""
    entries = cluster["logs"].get(f"{pod}/{query['container']}{'/previous' if 'previous' in query else ''}", [])
    if isinstance(entries, str):
        if entries in CODES:
            raise Refused(entries, "dial tcp 192.0.2.1:10250: connect: connection refused")
        return entries
    text = ""
    for stamp, entry in entries[-int(query["tailLines"]) :]:
        if stamp[:19] >= query.get("sinceTime", "")[:19]:
            text += f"{stamp} {entry}" if text[-1:] in "\n" else entry
    return text


def kubectl(folder, *words):
    with open(f"{folder}/calls", "a") as calls:
        print(json.dumps(words), file=calls)
    with open(f"{folder}/cluster.json") as file:
        cluster = json.load(file)
    if words[:2] == ("config", "view"):
        return json.dumps(cluster["config"])
    contexts = {f"--context={each['name']}": each["context"]["cluster"] for each in cluster["config"]["contexts"]}
    if contexts[words[3]] != "here":
        cluster |= {"pods": [], "jobs": [], "events": []}
    try:
        return answer(cluster, words[2])
    except Refused as error:
        sys.exit("Error from server ({}): {}".format(*error.args))


if __name__ == "__main__":
    sys.stdout.buffer.write(kubectl(*sys.argv[1:]).encode())
