# From the root of the checkout: docker build --file envoy/Dockerfile --tag redan:0.1.0 .
# For the Kubernetes controller, add: --target controller
ARG ENVOY_VERSION=1.40.2

FROM envoyproxy/envoy:v${ENVOY_VERSION} AS envoy

FROM rust:1.96-trixie AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package redan && cp target/release/redan /usr/local/bin/

# The Core Rule Set, for `crs = "4"`. RULES_FROM names a mirror of github.com, or an archive's URL.
FROM build AS rules
ARG RULES_FROM=https://github.com
RUN redan rules install --from "${RULES_FROM}"

FROM build AS build-controller
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package redan-controller && cp target/release/redan-controller /usr/local/bin/
RUN redan export modules /modules

# Proxies mount this image for its modules.
FROM debian:trixie-slim AS controller
COPY --from=build-controller /usr/local/bin/redan-controller /usr/local/bin/
COPY --from=build-controller /modules/redan-waf.wasm /modules/redan-cache.wasm /usr/local/share/redan/modules/
COPY --from=rules /usr/local/share/redan/rules /usr/local/share/redan/rules
COPY LICENSE /usr/share/doc/redan/
USER 65532:65532
ENTRYPOINT ["redan-controller"]

# The chart's gateway needs this image's `sh`, to save its bootstrap.
FROM debian:trixie-slim
# The roots that verify HTTPS upstreams.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=envoy /usr/local/bin/envoy /usr/local/bin/
COPY --from=build /usr/local/bin/redan /usr/local/bin/
COPY --from=rules /usr/local/share/redan/rules /usr/local/share/redan/rules
COPY LICENSE /usr/share/doc/redan/
# A new volume takes this folder's owner and mode.
RUN install -d -m 700 -o 65532 -g 65532 /var/lib/redan
ENV STATE_DIRECTORY=/var/lib/redan
WORKDIR /etc/redan
# A number, so that Kubernetes can verify `runAsNonRoot`.
USER 65532:65532
EXPOSE 8080 8443
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s CMD ["redan", "ready"]
ENTRYPOINT ["redan"]
CMD ["run"]
