FROM python:3.12-slim

RUN useradd --create-home --uid 1000 diet
USER diet
WORKDIR /home/diet/lab
ENV PATH=/home/diet/venv/bin:$PATH \
    GRADIO_SERVER_NAME=0.0.0.0 \
    GRADIO_SERVER_PORT=7860

COPY --chown=diet requirements.txt .
RUN python -m venv /home/diet/venv && pip install --no-cache-dir -r requirements.txt

COPY --chown=diet app.py .
COPY --chown=diet app app
COPY --chown=diet assets assets
COPY --chown=diet diet_core diet_core

EXPOSE 7860
CMD ["python", "app.py"]
