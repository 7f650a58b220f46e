# By default, one image that trains and serves. With --build-arg CUDA=1 it can use NVIDIA GPUs.
# With --target serving, a small one that only scores, without TensorFlow, LightGBM or Dask.
FROM python:3.11-slim AS serving

COPY . /opt/tabkiln
RUN pip install --no-cache-dir -r /opt/tabkiln/requirements-scoring.txt \
    && pip install --no-cache-dir --no-deps /opt/tabkiln
ENV PYTHONUNBUFFERED=1
WORKDIR /job
ENTRYPOINT ["tabkiln"]

FROM serving AS trainer

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

ARG CUDA=
RUN case "$CUDA" in ""|0|false) extra="" ;; *) extra=",cuda" ;; esac \
    && pip install --no-cache-dir "/opt/tabkiln[bigquery,delta,pretrained$extra]"

# Vertex AI mounts the GPU driver under /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
