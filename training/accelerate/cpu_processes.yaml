# Two processes on a machine without a GPU, each with half of the cores.
# MULTI_GPU is not a slip: it is the launcher that starts several processes. MULTI_CPU expects mpirun to do that.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2
num_machines: 1
main_process_ip: 127.0.0.1
