# Two machines with four GPUs each. On each machine add --machine_rank N and --main_process_ip with machine 0's address.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
num_processes: 8
num_machines: 2
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
