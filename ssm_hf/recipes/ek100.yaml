data_set: EK100
metric: top5_recall
rate: 4
multi_label: false
streams: [rgb, flow, obj]  # also the names of RULSTM's three LMDB folders
stream_names:
  rgb: [rgb_kinetics_bninception]
  flow: [flow_kinetics_bninception]
  obj: [obj_ek55_fasterrcnn]
settings:
  horizon_seconds: [1.0, 1.25]  # a segment's first row lies five rows after the newest one that may be seen
  long_tail_loss: true
  hidden_size: 512
  stem_branches: 1  # each branch scores all 3,806 actions
  hindsight_branches: 0  # the benchmark scores anticipation alone
default_settings:
  max_steps: 16000  # about 30 passes, as TeSTra makes over this set
  input_noise: 0.33  # as much variance as its dropout of 0.1 adds
  input_offset: 0
  input_mix: 0.5  # in place of its mixing of clips, at the same rate
  weight_decay: 0.05  # MiniROAD's for AdamW; TeSTra's is for Adam
paper_settings:
  max_steps: 30000
credit: EPIC-Kitchens-100, by Damen et al. CC BY-NC 4.0.
