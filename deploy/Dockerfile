# From the root of the project: docker build -f deploy/Dockerfile -t eddy .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin eddy && mkdir /data

FROM debian:bookworm-slim
COPY --from=build /src/target/release/eddy /usr/local/bin/eddy
COPY --from=build --chown=10001:10001 /data /var/lib/eddy
USER 10001:10001
# This address is not loopback, so the server starts only with EDDY_ADMIN_TOKEN or EDDY_APP_TOKEN set.
ENV EDDY_STORE=/var/lib/eddy EDDY_LISTEN=0.0.0.0:7070 EDDY_LOG=json
VOLUME /var/lib/eddy
EXPOSE 7070
ENTRYPOINT ["eddy"]
CMD ["serve"]
