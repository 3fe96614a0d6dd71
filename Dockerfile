# The server, on a CPU. No image has been built from this file yet.
#
#     docker build -t sayso .
#     docker run -p 8000:8000 -e TRANSCRIBE_API_KEY -v sayso-cache:/home/sayso/.cache --stop-timeout 130 sayso

FROM python:3.11-slim

# A mirror of PyTorch's CPU builds, for --build-arg where its own index is out of reach.
ARG PIP_EXTRA_INDEX_URL
COPY . /tmp/sayso
RUN PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/tmp/sayso/constraints.txt python /tmp/sayso/make.py install \
    && useradd --create-home sayso \
    && install --directory --owner sayso /home/sayso/.cache

USER sayso
WORKDIR /home/sayso
COPY configs configs
# Downloaded models, packed weights and compiled kernels.
VOLUME /home/sayso/.cache

# A container must listen on every interface to be reached at all, so it does not start without a key.
ENV TRANSCRIBE_HOST=0.0.0.0 TRANSCRIBE_PORT=8000 TRANSCRIBE_REQUIRE_KEY=true
EXPOSE 8000
# The first start downloads 9 GB of models. The period ends with the first answer of 200.
HEALTHCHECK --start-period=2h CMD python -c \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:$TRANSCRIBE_PORT/health')"
ENTRYPOINT ["transcribe"]
CMD ["serve"]
