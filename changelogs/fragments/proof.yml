---
minor_changes:
  - >-
    The health table, ``mps-health gpus``, ``mps_health_info`` and the metric ``mps_gpu_cap_proven`` show on which GPUs
    the memory cap is proven. The table and ``mps-health gpus`` each have one more column.
  - >-
    The playbook ``verify`` runs as the daemon's present user where the daemon serves one at a time, and with its
    default settings it records its outcome for the host's status.
  - >-
    A rollout proves the memory cap before it starts the containers that maintenance stopped. One whose GPU fails stays
    stopped until a proof passes or a deploy moves it.
breaking_changes:
  - >-
    mps_host role - where Docker is installed, a host is not OK until a throwaway container was refused above its memory
    cap on each shared GPU. A GPU that fails takes no MPS container, and its host is IMPAIRED. After a driver upgrade
    the host is INSUFFICIENT_DATA until the next rollout or deploy. Run ``gpushare.mps.verify`` before you upgrade to
    see whether your hosts pass, and roll out after each driver upgrade. Set ``mps_host_prove_caps`` to ``false`` to go
    without the proof.
