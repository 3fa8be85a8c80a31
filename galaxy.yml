---
namespace: gpushare
name: mps
version: 0.1.0
readme: README.md
description: Share NVIDIA GPUs between Docker containers through MPS, with memory and compute ceilings and health checks
authors:
  - The gpushare.mps contributors
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, monitoring, docker, gpu, nvidia, cuda, mps]
dependencies:
  community.docker: ">=4.0.1"
# Galaxy insists on a repository URL, and the project has no public one yet.
repository: https://example.org/gpushare/mps
build_ignore:
  - ".*"
  - "*/.*_cache"
  - "*.so"
  - "*.so.*"
  - "*.tar"
  - "*.tar.gz"
  - Makefile
  - build
  - changelogs/.plugin-cache.yaml
  - extensions
  - pyproject.toml
  - requirements-dev.txt
  - tests
  - venv
