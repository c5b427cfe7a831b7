# One image for the webserver, the daemon and the code location. Build it from the checkout's root:
#   docker build -f deploy/Dockerfile .
FROM python:3.11-slim

ENV DAGSTER_HOME=/var/lib/dagster DAGSTER_DISABLE_TELEMETRY=1 PYTHONUNBUFFERED=1
WORKDIR /app

COPY pyproject.toml setup.py constraints.txt README.md LICENSE workspace.yaml ./
COPY quality_pipeline quality_pipeline
# Editable, so that the shipped pipelines read the data/ that is mounted, rather than a copy in the package.
RUN pip install --no-cache-dir --constraint constraints.txt --editable '.[postgres,alerts,excel]'
COPY data data
COPY deploy/workspace.yaml deploy/
COPY deploy/dagster.yaml $DAGSTER_HOME/

RUN useradd --create-home --uid 10001 dagster \
    && mkdir -p $DAGSTER_HOME/storage /var/lib/warehouse \
    && chown -R dagster $DAGSTER_HOME /var/lib/warehouse
USER dagster
CMD ["quality-pipeline", "--help"]
