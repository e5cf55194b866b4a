# Any image with python3 3.11 or newer and its venv module. Add @sha256:... to pin it.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt ./
# Without dependency resolution, nothing unpinned can come along.
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-deps --only-binary :all: --requirement requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY exporter exporter
RUN /opt/venv/bin/pip install --no-deps . \
    && /opt/venv/bin/pip check \
    && /opt/venv/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="knative-exporter" \
      org.opencontainers.image.description="Says what is broken in Knative, why, and what to do" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/venv /opt/venv
ENV PATH="/opt/venv/bin:${PATH}" \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    KNATIVE_EXPORTER_WEB_LISTEN_ADDRESS=:10617
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10617
# No shell in between: the exporter is process 1 and handles SIGTERM itself.
ENTRYPOINT ["knative-exporter"]
CMD ["serve"]
