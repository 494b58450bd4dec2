# The container image. The Makefile includes this.

IMAGE ?= kaiso:$(VERSION)
CONTAINER_ENGINE ?= $(firstword $(shell command -v podman buildah docker))
IMAGE_PROGRAMS := kaiso kaiso-agent kaiso-controller kaiso-operator kaiso-etcd kaiso-rocksdb

.PHONY: image-tree
image-tree: build .toolchain/stage/.done ## Stage the programs and their libraries in build/image/, which runs from any folder
	python3 tools/stage.py .toolchain/stage build/image $(addprefix bin/,$(IMAGE_PROGRAMS))

.PHONY: image container-engine
image: container-engine image-tree ## Build the container image, named IMAGE, with podman, buildah or docker
	$(CONTAINER_ENGINE) build --file Containerfile --tag '$(IMAGE)' $(if $(BASE),--build-arg 'BASE=$(BASE)') build/image

container-engine:
	@test -n '$(CONTAINER_ENGINE)' || { echo "No container engine: install podman, buildah or docker, then run make again."; exit 1; }
