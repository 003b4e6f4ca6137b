# From the repository's root: docker build -f deploy/Dockerfile -t flumen:0.1.0 .
# Both stages are Debian 12, so that the binary finds the glibc that it was linked against.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin flumen \
    && install -s target/release/flumen /flumen

# glibc, libgcc and root certificates; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title="Flumen" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/flumen/
COPY --from=build /flumen /usr/local/bin/flumen
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 65532:65532
ENV FLUMEN_LISTEN=0.0.0.0:7070
EXPOSE 7070
ENTRYPOINT ["/usr/local/bin/flumen"]
CMD ["gateway"]
