# From the repository's root: docker build -f deploy/Dockerfile -t sayso .
# Commands run under Landlock, or under bubblewrap with options on `docker run`; see docs/deploy.md.

FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/sayso uv sync --frozen --no-dev --no-editable --extra postgres

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/sayso --no-create-home sayso \
    && install -d -o sayso -g sayso -m 0700 /var/lib/sayso
COPY --from=build /opt/sayso /opt/sayso

# With this, state lands in the volume whether or not there is a config.toml in it.
ENV XDG_DATA_HOME=/var/lib PATH=/opt/sayso/bin:$PATH
USER 10001:10001
WORKDIR /var/lib/sayso
VOLUME /var/lib/sayso
ENTRYPOINT ["tini", "--", "sayso"]
CMD ["run"]
