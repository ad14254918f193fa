# Change any value for one run with `dvc exp run -S key=value`. docs/experiments.md says which stages each change reruns.
dataset: demo                           # the name of a block under `datasets`
splits: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]  # use -S 'splits=[0]' for a quick run; a later run of more splits reuses it
ratios: [75, 50]                        # the percentage of classes that are base classes

lambda_base: 0.5    # a proposal whose top base probability reaches this is a base instance
lambda_retain: 0.5  # a proposal whose action presence score is below this is dropped
n_coarse: 2         # how many classes the coarse step keeps for each video
n_neg: 3            # the number of negative classes in the projection's contrastive loss

seed: 0             # the random seed of training
split_seed: 0       # the random seed of generated class splits
data_root: data     # a dataset's files are in <data_root>/<dataset>
device: auto        # auto, cpu or cuda. Changing this, `workers` or `cluster` reruns nothing
workers: null       # how many jobs run at once; null runs as many as the cores, the memory and the GPUs allow
cluster: null       # host:port of a Ray cluster to send jobs to; see docs/performance.md

# The prompts for CLIP's text encoder. {} stands for the class name.
templates:
  single: The action of {}.
  fused:
    - The action of {}.
    - A video of {}.
    - A video of a person doing {}.
    - A photo of {}.
    - A picture of someone doing {}.
    - A frame from a video of {}.
    - Someone is practicing {}.
    - A demonstration of {}.
    - Look, this is {}.

# The paper's settings for THUMOS'14. A dataset's block overrides them, section by section.
defaults:
  layout:                     # what is in the dataset's folder; see docs/datasets.md
    annotations: null         # null finds annotations.csv, another annotations.* or annotations/
    videos: videos
    test_share: 0.3           # the share of videos held out for testing, if the annotations give no subsets
    validation_share: 0       # if above 0, this share of the training videos is scored in place of the test videos
    stretches: null           # false holds out only whole videos, never parts of long ones; null is true unless resize_steps is set
    fps: null                 # the frame rate of folders of frames, if the annotations give none
    skip_videos: []
    skip_labels: []
    drop_bad_instances: false # true skips instances that are empty or outside their video, instead of stopping
    max_unusable_share: 0     # up to this share of the videos may be missing or faulty; they are skipped
  features:                   # see docs/datasets.md
    image: clip               # the features that are compared with class names: clip or files
    video: clip               # the detector's input: clip, xclip or files
    clip: {model: ViT-B-16-quickgelu, pretrained: openai, fps: 10, precision: auto}  # any open_clip model; it also encodes text
    video_clip: null          # another open_clip model for `video: clip`, given like `clip`
    xclip: {model: microsoft/xclip-base-patch32, fps: 8, window: 8, stride: 4}
    frame: whole              # whole encodes all of the frame; centre encodes only its central square, as CLIP does
    motion: null              # {fps: 16} adds optical flow, unless all other features come from files
    image_files: null
    video_files: null
  network:
    change_gain: 0            # the input also holds the features' change over time, multiplied by this; 0 leaves it out
    motion_rate: null         # the detector also reads the motion stream, at this many steps a second; auto follows the labels
    resize_steps: null        # resample every video to this many steps
    width: 512
    heads: 4
    levels: 6                 # the levels of the feature pyramid; auto uses as many as the longest training instance needs
    window: 19                # the window of local attention, in time steps of each level
    global_last_level: false
    position_encoding: false
    channel_dropout: 0.2
    drop_path: 0.1
    classifier: true          # the conventional classifier of base classes
    predictor: true           # the action presence predictor
    backbone: null            # a backbone of your own, to replace ActionFormer; see docs/extending.md
    extra_heads: {}
    bf16: true                # compute in bfloat16 if the device supports it natively
  schedule:
    epochs: 35                # an epoch takes one crop from each video; auto trains as long as the labelled data needs
    warmup_epochs: 5          # the warm-up never takes more than half of training
    batch_size: 2
    learning_rate: 0.0001
    weight_decay: 0.05
    weight_average: 0.999     # the decay of the weights' moving average (EMA), which is the model that is evaluated
  supervision:
    crop_steps: 2304          # the length of a training crop; auto is twice the longest training instance
    min_instance_share: 0     # training skips instances that cover at most this share of their video
    initial_positives: 100    # the first value of the running mean of positives, which normalizes the losses
    label_smoothing: 0
    diou_weight: 1
    aps_target: tiou          # the target of the action presence score: tiou, classification or mean
  decoding:
    text: fused               # single uses one template, fused averages all of them, and described adds the class's gloss
    fine: true                # false gives every proposal all the coarse classes
    decoder: paper            # paper, authors (as their code does it), fusion (our best) or clip (no training); see docs/method.md
    without: []               # what fusion and clip leave out: motion, kinds, detector, probe, or a feature in docs/method.md
    nms_sigma: 0.5
    voting_tiou: 0.7          # a detection's bounds are averaged with the candidates that overlap it by this much
    min_score: 0.001
    max_detections: 2000      # the limit for each video
    limit_seconds: null       # if set, a longer video may have max_detections for every limit_seconds of its length
  scoring:
    tiou: [0.3, 0.4, 0.5, 0.6, 0.7]

# Each block must list all seven sections, even the empty ones.
datasets:
  demo:
    source: rendered          # the videos are rendered from recipe.yaml in the dataset's folder
    benchmark: null
    layout: {}
    features: {clip: {model: ViT-B-32-quickgelu, fps: 2}, motion: {fps: 8}}
    network: {change_gain: 2, width: 64, heads: 2, levels: 2, window: 5, bf16: false}
    schedule: {epochs: 25, warmup_epochs: 3, batch_size: 4, learning_rate: 0.001, weight_average: 0.95}
    supervision: {crop_steps: 64}
    decoding: {max_detections: 30}
    scoring: {}
  custom:
    source: folder            # the folder holds videos/ and annotations.csv
    benchmark: null
    layout: {}
    features: {image: clip, video: clip, clip: {model: ViT-B-32-quickgelu, fps: 4}, motion: {fps: 16}}
    network: {change_gain: 4, motion_rate: auto, width: 128, levels: auto, window: 9}
    schedule: {epochs: auto, batch_size: 8, learning_rate: 0.001, weight_average: 0.98}
    supervision: {crop_steps: auto}
    decoding: {limit_seconds: 300, min_score: 0.000001}
    scoring: {}
  thumos14:
    source: folder
    benchmark: thumos14       # requires the published splits, and shows the paper's figures in the report
    layout:
      annotations: annotations/thumos14.json
      skip_videos: [video_test_0000270, video_test_0001292]  # the first has wrong annotations, and the second has none
      drop_bad_instances: true
    features:
      image: clip
      video: files
      frame: centre
      image_files: {path: clip_features, encoder: ViT-B-16-quickgelu/openai, clock: spread}
      video_files: {path: i3d_features, encoder: I3D, clock: own, window: 16, stride: 4}
    network: {}
    schedule: {}
    supervision: {}
    decoding: {}
    scoring: {}
  activitynet:
    source: folder
    benchmark: activitynet
    layout:
      annotations: annotations/anet1.3_tsp_filtered.json
      drop_bad_instances: true
      max_unusable_share: 0.25  # each copy of this dataset lacks different videos
    features:
      image: clip
      video: files
      frame: centre
      image_files: {path: clip_features, encoder: ViT-B-16-quickgelu/openai, clock: spread}
      video_files: {path: tsp_features, encoder: TSP, clock: fixed, fps: 15, window: 16, stride: 16}
    network: {resize_steps: 192, width: 256, window: 7, global_last_level: true, position_encoding: true}
    schedule: {epochs: 15, batch_size: 16, learning_rate: 0.001}
    supervision: {crop_steps: 192, min_instance_share: 0.01, initial_positives: 200, label_smoothing: 0.1, diou_weight: 2}
    decoding: {nms_sigma: 0.75, voting_tiou: 0.9, max_detections: 100}
    scoring: {tiou: [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}

# Each model overrides keys of `network`, `schedule` and `supervision`, or `n_neg` or `seed`.
# Each group has its own training stages. Tables I and II need only the group `main`.
models:
  main:
    ov: {}
    zs: {classifier: false, predictor: false}
  ablation:
    no_predictor: {predictor: false}
    aps_classification: {aps_target: classification}
    aps_tiou: {aps_target: tiou}
    aps_mean: {aps_target: mean}
    zs_2_negatives: {classifier: false, predictor: false, n_neg: 2}
    zs_3_negatives: {classifier: false, predictor: false, n_neg: 3}
    zs_4_negatives: {classifier: false, predictor: false, n_neg: 4}

# Our best settings, written like a row. The exported model is trained on every class with them, and `mgca detect` uses them.
# The model must be in `main` or in the group of the table `improvements`.
best:
  model: ov
  decoder: fusion
  text: described
  voting_tiou: 0.9

# A row overrides keys of `decoding`, or lambda_base, lambda_retain or n_coarse. It may also give a `name`,
# a `task` (ov or zs; default: the table's) and a `model` (default: the one named like the task).
# With `best: true` it starts from the keys above. `against` names the row that it is compared with
# (default: the same row with no `without`, or else the task's main result).
# A table's rows may use the models of `main` and of its `group`.
results:
  open_vocabulary:
    title: I. Open vocabulary
    task: ov
    rows:
      - {name: MGCA-Net}
      - {name: CLIP alone, decoder: clip, voting_tiou: 0.9}
  zero_shot:
    title: II. Zero shot
    task: zs
    rows:
      - {name: MGCA-Net}
      - {name: authors decoding, decoder: authors, fine: true}
      - {name: CLIP alone, decoder: clip, voting_tiou: 0.9}

tables:
  heads:
    title: III. The conventional classifier and the presence predictor
    group: ablation
    task: ov
    rows:
      - {name: neither, model: zs}
      - {name: classifier, model: no_predictor}
      - {name: both}
  naming:
    title: IV. Template fusion and the fine step
    group: main
    task: ov
    compare: mAP_novel
    rows:
      - {name: ov coarse single, fine: false, text: single}
      - {name: ov coarse fused, fine: false, text: fused}
      - {name: ov coarse to fine, fine: true, text: fused}
      - {name: zs coarse single, task: zs, fine: false, text: single}
      - {name: zs coarse fused, task: zs, fine: false, text: fused}
      - {name: zs coarse to fine, task: zs, fine: true, text: fused}
  aps_target:
    title: V. The target of the action presence score
    group: ablation
    task: ov
    rows:
      - {name: classification, model: aps_classification}
      - {name: tIoU, model: aps_tiou}
      - {name: mean, model: aps_mean}
  lambda_retain:
    title: VI. The presence threshold, lambda_retain
    group: main
    task: ov
    rows:
      - {lambda_retain: 0.4}
      - {lambda_retain: 0.5}
      - {lambda_retain: 0.6}
  lambda_base:
    title: VII. The base threshold, lambda_base
    group: main
    task: ov
    rows:
      - {lambda_base: 0.4}
      - {lambda_base: 0.5}
      - {lambda_base: 0.6}
  n_coarse:
    title: VIII. The number of coarse classes, n_coarse
    group: main
    task: zs
    rows:
      - {n_coarse: 1}
      - {n_coarse: 2}
      - {n_coarse: 3}
  n_neg:
    title: IX. The number of negative classes, n_neg
    group: ablation
    task: zs
    rows:
      - {name: 2, model: zs_2_negatives}
      - {name: 3, model: zs_3_negatives}
      - {name: 4, model: zs_4_negatives}
  improvements:
    title: Our improvements, and what each part is worth
    group: main
    task: ov
    rows:
      - {name: MGCA-Net}
      - {name: best, best: true}
      - {name: best by names, best: true, text: fused, against: best}
      - {name: no detector, best: true, without: [detector], against: best}
      - {name: no votes, best: true, without: [votes], against: best}
      - {name: no actionness, best: true, without: [actionness], against: best}
      - {name: no exclusion, best: true, without: [exclusion], against: best}
      - {name: no probe, best: true, without: [probe], against: best}
      - {name: no probe mean, best: true, without: [probe_mean], against: best}
      - {name: flat probe, best: true, without: [probe_contrast], against: best}
      - {name: no phases, best: true, without: [phases], against: best}
      - {name: no lengths, best: true, without: [lengths], against: best}
      - {name: no motion, best: true, without: [motion], against: best}
      - {name: untrained, decoder: clip, voting_tiou: 0.9}
      - {name: no name, decoder: clip, voting_tiou: 0.9, without: [name], against: untrained}
      - {name: flat name, decoder: clip, voting_tiou: 0.9, without: [name_contrast], against: untrained}
      - {name: no shortness, decoder: clip, voting_tiou: 0.9, without: [shortness], against: untrained}
      - {name: CLIP no kinds, decoder: clip, voting_tiou: 0.9, without: [kinds], against: untrained}
      - {name: CLIP static, decoder: clip, voting_tiou: 0.9, without: [motion], against: untrained}
      - {name: no stillness, decoder: clip, voting_tiou: 0.9, without: [stillness], against: untrained}
      - {name: flat motion, decoder: clip, voting_tiou: 0.9, without: [motion_contrast], against: untrained}
      - {name: no offsets, decoder: clip, voting_tiou: 0.9, without: [travel_offset, state_offset, activity_offset], against: untrained}
      - {name: no rest, decoder: clip, voting_tiou: 0.9, without: [rest], against: untrained}
      - {name: no direction, decoder: clip, voting_tiou: 0.9, without: [direction], against: untrained}
      - {name: whole video, decoder: whole_video}
      - {name: plain windows, decoder: plain_windows}
      - {name: random scores, decoder: random}
      - {name: zs MGCA-Net, task: zs}
      - {name: zs best, task: zs, best: true}
      - {name: zs by names, task: zs, best: true, text: fused, against: zs best}

# The stage `sweep` tries these values for one threshold at a time, and leaves the other as it is set above.
sweep:
  lambda_base: [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9]
  lambda_retain: [0, 0.2, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9]

# Figure 3. Its rows are written like a table's.
timelines:
  videos: 4
  rows:
    - {name: baseline, model: zs, fine: false, text: single}
    - {name: MGCA-Net}
