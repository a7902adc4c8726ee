# The base image needs Python 3.14 with pip, and useradd.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/clusterproof UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project --no-build
COPY . .
RUN uv sync --frozen --no-dev --no-editable

FROM ${BASE_IMAGE}
RUN useradd --create-home --uid 10001 clusterproof && install -d -o 10001 -m 700 /blobs
COPY --from=build /opt/clusterproof /opt/clusterproof
# numba needs a cache directory that this user can write to.
ENV PATH=/opt/clusterproof/bin:$PATH NUMBA_CACHE_DIR=/home/clusterproof/.cache/numba
USER 10001
WORKDIR /home/clusterproof
# Compile the kernels at build time, so that workers start quickly.
RUN python -c "from clusterproof.library.local import warm_up_kernels; warm_up_kernels()"
EXPOSE 8000
ENTRYPOINT ["clusterproof"]
CMD ["api", "--host", "0.0.0.0"]
