# One image for CPU and CUDA: run it with --gpus all to use a GPU.
FROM python:3.12-slim

RUN useradd --create-home --uid 1000 diet
USER 1000
WORKDIR /home/diet/lab
# With a generic CPU, numba's cache also holds on another machine than the one that built it.
# torch's Triton kernels would need a C compiler, which the image does not have.
ENV PATH=/home/diet/venv/bin:$PATH \
    HF_HOME=/home/diet/cache/huggingface \
    DIET_CACHE=/home/diet/cache/diet-lab \
    NUMBA_CACHE_DIR=/home/diet/cache/numba \
    NUMBA_CPU_NAME=generic \
    TORCH_DISABLE_NATIVE_JIT=1 \
    GRADIO_SERVER_NAME=0.0.0.0 \
    GRADIO_SERVER_PORT=7860

# The address of PyTorch's CPU-only index makes the image several gigabytes smaller.
ARG TORCH_INDEX=""
COPY --chown=1000 requirements.txt constraints.txt ./
RUN python -m venv /home/diet/venv \
    && pip install --no-cache-dir -c constraints.txt \
        ${TORCH_INDEX:+--index-url="$TORCH_INDEX"} --no-deps torch torchvision \
    && pip install --no-cache-dir -c constraints.txt -r requirements.txt

COPY --chown=1000 app.py LICENSE ./
COPY --chown=1000 app app
COPY --chown=1000 assets assets
COPY --chown=1000 diet_core diet_core
# numba's cache checks its sources' times, which an exported image rounds to whole seconds.
RUN find /home/diet/venv \( -path '*/umap/*.py' -o -path '*/pynndescent/*.py' \) \
    -exec touch -d 2026-01-01 {} + \
    && python -m diet_core.cli prepare

EXPOSE 7860
HEALTHCHECK --start-period=60s --timeout=20s \
    CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen('http://127.0.0.1:' + os.environ['GRADIO_SERVER_PORT'])"]
CMD ["python", "app.py"]
