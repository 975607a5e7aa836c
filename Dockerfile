# Two images, with no shell and no root:
#   docker build --target lanista --tag lanista:0.1.0 .
#   docker build --target lanista-sidecar --tag lanista-sidecar:0.1.0 .
FROM rust:1.95-bookworm AS build
# Empty leaves out the Wasm autoscaler policy and the ledger, and halves the build time.
ARG FEATURES=wasm,etcd
RUN apt-get update && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --profile dist --locked --bins --no-default-features --features "$FEATURES" \
    && deploy/image/supervisor --profile dist --no-default-features --features "$FEATURES" \
    && deploy/image/rootfs /images/lanista target/dist/lanista \
    && deploy/image/rootfs /images/lanista-sidecar target/dist/lanista-sidecar target/dist/lanista-supervisor

FROM scratch AS lanista-sidecar
COPY --from=build /images/lanista-sidecar /
ENV PATH=/usr/local/bin
USER 1000:1000
ENTRYPOINT ["lanista-sidecar"]

FROM scratch AS lanista
COPY --from=build /images/lanista /
ENV PATH=/usr/local/bin
USER 1000:1000
ENTRYPOINT ["lanista"]
