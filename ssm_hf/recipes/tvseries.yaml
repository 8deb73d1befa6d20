data_set: TVSeries
metric: mcap
rate: 4
classes: [Pick something up, Point, Drink, Stand up, Run, Sit down, Read, Smoke, Drive car, Open door, Give something,
  Use computer, Write, Go down stairway, Close door, Throw something, Go up stairway, Get in/out of car, Hang up phone,
  Eat, Answer phone, Dress up, Clap, Undress, Kiss, Fall/trip, Wave, Pour, Punch, Fire weapon]
test: [24_ep4, Breaking_Bad_ep3, How_I_Met_Your_Mother_ep7, How_I_Met_Your_Mother_ep8, Mad_Men_ep3, Modern_Family_ep5,
  Sons_of_Anarchy_ep3]
multi_label: false  # actions overlap, but the benchmark is scored on a softmax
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
  per_device_train_batch_size: 16  # a quarter of its batch
  warm_memory: true
  contrast_rows: 1
  input_noise: 0.5  # as much variance as its dropout of 0.2 adds
  input_offset: 0
  input_mix: 0
  time_stretch: 0
paper_settings:
  max_steps: 8000  # about 25 passes, as TeSTra makes over THUMOS'14
credit: TVSeries, by De Geest et al., 2016. Research data.
