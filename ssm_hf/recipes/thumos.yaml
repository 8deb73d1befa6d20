data_set: THUMOS
metric: map
rate: 4
classes: [BaseballPitch, BasketballDunk, Billiards, CleanAndJerk, CliffDiving, CricketBowling, CricketShot, Diving,
  FrisbeeCatch, GolfSwing, HammerThrow, HighJump, JavelinThrow, LongJump, PoleVault, Shotput, SoccerPenalty,
  TennisSwing, ThrowDiscus, VolleyballSpiking]
test: ["video_test_*"]
multi_label: false  # every CliffDiving row is also Diving, but the benchmark is scored on a softmax
streams: [kinetics]
stream_names:
  kinetics: [rgb_kinetics_resnet50, flow_kinetics_bninception]
  anet: [rgb_anet_resnet50, flow_anet_resnet50]
  rgb: [rgb_kinetics_resnet50]
  flow: [flow_kinetics_bninception]
settings:
  horizon_seconds: [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0]
default_settings:  # MiniROAD's published settings for this set, which it trains for 10 epochs
  weight_decay: 0.05
  window_rows: 128
  per_device_train_batch_size: 16
  warm_memory: true
  contrast_rows: 1
  input_noise: 0.5  # as much variance as its dropout of 0.2 adds
  input_offset: 0
  input_mix: 0
  time_stretch: 0
paper_settings:
  max_steps: 8000  # about 25 passes, as TeSTra makes over THUMOS'14
credit: THUMOS'14, by the organisers of the THUMOS challenge. Research data.
