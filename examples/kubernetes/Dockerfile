# From the root of the repository: docker build -f examples/kubernetes/Dockerfile -t IMAGE .
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /src/
COPY watcher /src/watcher
COPY notifiers /src/notifiers
COPY templates /src/templates
RUN pip install --no-cache-dir /src && rm -r /src
# The chart's library needs a home that it can write to.
ENV HOME=/tmp
USER 10001:10001
ENTRYPOINT ["watcher"]
