# The figures of abc-start_delay0 in RealVNF/distributed-drl-coordination.
sfc_list:
  sfc_1: [a, b, c]
sf_list:
  a: {processing_delay_mean: 5, processing_delay_stdev: 0}
  b: {processing_delay_mean: 5, processing_delay_stdev: 0}
  c: {processing_delay_mean: 5, processing_delay_stdev: 0}
