# From the root of a clone: docker build -f deploy/Dockerfile -t freshet .
FROM node:22-bookworm AS build
WORKDIR /source
COPY . .
RUN npm ci && npm pack --pack-destination /tmp && \
  npm install --global --allow-scripts=better-sqlite3 --prefix /opt/freshet /tmp/freshet-*.tgz

# Add what your tasks need to this stage: Python, database clients, native npm packages under /work.
FROM node:22-bookworm-slim
COPY --from=build /opt/freshet /opt/freshet
ENV PATH=/opt/freshet/bin:$PATH
RUN install -d -o node -g node /work
USER node
WORKDIR /work
ENTRYPOINT ["freshet"]
CMD ["worker", "--work-dir", "/work"]
