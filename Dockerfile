# docs/installing.md says how to run it.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /source
RUN make -C /source package

FROM debian:12-slim
RUN --mount=from=build,source=/source/build-package,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends /packages/giveway_*.deb && \
    rm -rf /var/lib/apt/lists/* && useradd --system --create-home --home-dir /data giveway
USER giveway
ENV GIVEWAY_HOST=0.0.0.0 GIVEWAY_STATE_DIR=/data/state HF_HOME=/data/models
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["giveway"]
CMD ["serve", "HuggingFaceTB/SmolLM2-135M-Instruct"]
