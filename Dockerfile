# Both stages are of one Debian release, because the binary needs a glibc as new as the one that it was linked with.
FROM docker.io/library/rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

# It holds glibc, libgcc and the CA certificates that an https:// Alertmanager needs, and no shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /src/target/release/daemonset-exporter /usr/local/bin/daemonset-exporter
# By number, or the kubelet cannot check runAsNonRoot.
USER 65534:65534
EXPOSE 10076
ENTRYPOINT ["/usr/local/bin/daemonset-exporter"]
