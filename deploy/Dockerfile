# From the repository's root: docker build -f deploy/Dockerfile -t streaming-bls:0.1.0 .

FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY streaming_bls streaming_bls
# KubeRay expects the dashboard agent that comes with ray[default].
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3]" "ray[default]"

FROM python:3.12-slim
COPY --from=build /opt/venv /opt/venv
# The empty cluster configuration stops Ray from asking cloud metadata addresses where it runs.
# KubeRay starts Ray from a login shell, which resets PATH; hence the links.
RUN useradd --uid 10001 --create-home loop \
    && install -d -o loop -g loop /state /home/loop/.cache \
    && echo '{}' > /home/loop/ray_bootstrap_config.yaml \
    && ln -s /opt/venv/bin/ray /opt/venv/bin/streaming-bls /usr/local/bin/
USER 10001:10001
WORKDIR /home/loop
ENV PATH=/opt/venv/bin:$PATH \
    OPENBLAS_NUM_THREADS=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    STREAMING_BLS_HOST=0.0.0.0 \
    STREAMING_BLS_STATE=/state
EXPOSE 8000
# The first start compiles the kernels.
HEALTHCHECK --start-period=5m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["streaming-bls"]
CMD ["serve"]
