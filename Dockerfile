FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY src src
RUN rustup component add llvm-tools && benches/optimise

FROM debian:bookworm-slim
# For origins and Redis servers that speak TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /build/target/optimised/seawall /usr/local/bin/
# A proxy.toml mounted here is read without a flag.
WORKDIR /etc/seawall
USER 65532:65532
EXPOSE 8080 8081
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s CMD ["seawall", "health"]
ENTRYPOINT ["seawall"]
