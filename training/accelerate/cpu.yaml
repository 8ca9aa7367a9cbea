# One process on every core, or on the one GPU that it finds. Plain `accelerate launch` does the same.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
