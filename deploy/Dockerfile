# From the repository's root: docker build -f deploy/Dockerfile -t outlier-monitor .
FROM python:3.12-slim AS base
# Kernels compiled for a generic CPU are valid on every node. See docs/deploy.md for a faster choice.
ARG CPU=generic
ENV PATH=/opt/monitor/bin:$PATH NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" PYTHONUNBUFFERED=1

FROM base AS build
COPY pyproject.toml requirements.lock README.md deploy/precompile.py /source/
COPY monitor /source/monitor
RUN python -m venv /opt/monitor \
    && PIP_CONSTRAINT=/source/requirements.lock pip install --no-cache-dir "/source[confluent,registry]"
# numba checks a source file's time, and an image keeps only whole seconds of it.
RUN find /opt/monitor/lib/*/site-packages/monitor -name '*.py' -exec touch -d 2026-01-01 {} + \
    && python -m compileall -q /opt/monitor/lib/*/site-packages/monitor \
    && NUMBA_CACHE_DIR=/opt/monitor/kernels python -P /source/precompile.py \
    && chmod -R a+rX /opt/monitor/kernels

FROM base
COPY --from=build /opt/monitor /opt/monitor
USER 10001:10001
EXPOSE 9464
# numba reads a cache only where it could also write, and the root file system may be read-only.
ENV NUMBA_CACHE_DIR=/tmp/kernels
ENTRYPOINT ["sh", "-c", "cp -r /opt/monitor/kernels /tmp/ && exec outlier-monitor \"$@\"", "--"]
CMD ["run", "--config", "/etc/outlier-monitor/monitor.yaml", "--log-json"]
