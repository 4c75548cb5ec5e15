# The figures of mmpp-12-8 in RealVNF/distributed-drl-coordination.
deterministic_arrival: false
use_states: true
run_duration: 100
init_state: calm
states:
  calm: {inter_arr_mean: 12, switch_p: 0.05}
  busy: {inter_arr_mean: 8, switch_p: 0.05}
flow_dr_mean: 1
flow_dr_stdev: 0
deterministic_size: true
flow_size_shape: 0.001
ttl_choices: [100]
