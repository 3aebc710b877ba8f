# From the root of the project: docker build -f deploy/Dockerfile -t eddy .
FROM rust:1.95-slim-bookworm AS build
# librdkafka is compiled in, and these are what it builds with.
RUN apt-get update && apt-get install --yes --no-install-recommends make g++ pkg-config libssl-dev zlib1g-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin eddy --features kafka && mkdir /data

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends libssl3 zlib1g ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/eddy /usr/local/bin/eddy
COPY --from=build --chown=10001:10001 /data /var/lib/eddy
USER 10001:10001
# This address is not loopback, so the server starts only with EDDY_ADMIN_TOKEN or EDDY_APP_TOKEN set.
ENV EDDY_STORE=/var/lib/eddy EDDY_LISTEN=0.0.0.0:7070 EDDY_LOG=json
VOLUME /var/lib/eddy
EXPOSE 7070
ENTRYPOINT ["eddy"]
CMD ["serve"]
