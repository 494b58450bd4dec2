# `make image` builds this, with the tree of `make image-tree` as its context.
ARG BASE=debian:13-slim
FROM ${BASE}

LABEL org.opencontainers.image.title="Kaiso" \
      org.opencontainers.image.description="A key-value service on tiered storage, with its operator and etcd"
COPY . /usr/local/
ENV SSL_CERT_FILE=/usr/local/share/kaiso/ca-certificates.crt
USER 65532:65532

# Fails if the base's glibc is older than the programs need.
RUN ["kaiso-agent", "--version"]
CMD ["kaiso", "--help"]
