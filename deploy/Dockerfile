# From the root of a clone: npm run dist && docker build -f deploy/Dockerfile -t freshet .
# BASE may be any image of Debian 12, Ubuntu 22.04 or later whose python3 can create a virtual environment.
ARG BASE=docker.io/library/python:3.13-slim
FROM $BASE

# tini passes signals on, and collects the processes that tasks leave behind.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tini && rm -rf /var/lib/apt/lists/*
RUN useradd --non-unique --uid 1000 --create-home freshet && install -d -o freshet -g freshet /work
RUN --mount=type=bind,source=release,target=/release python3 -m venv /opt/freshet && \
  /opt/freshet/bin/pip install --no-index --no-cache-dir /release/freshet-*-manylinux_*_"$(uname -m)".whl
ENV PATH=/opt/freshet/bin:$PATH

# Add what your tasks need here, such as: RUN pip install pandas pyarrow

# A number lets Kubernetes check that this is not root.
USER 1000
WORKDIR /work
ENTRYPOINT ["tini", "-s", "--", "freshet"]
CMD ["worker", "--work-dir", "/work"]
