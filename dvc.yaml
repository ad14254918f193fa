# locate → prepare → splits, text, features → probe, project, train → infer → evaluate, tables, diagnostics → report
#
# `locate` reads all params and code, and writes work/<dataset>/inputs/<stage>: a hash of the settings that a stage
# reads, and a hash of its code. So a stage reruns only for an edit that can change its result.
# Models, tables and parts come from params.yaml, so adding one needs no change here.
stages:
  locate:
    cmd: python -m stages locate
    deps: [mgca, stages]
    params: [params.yaml: null]
    outs:
      - work/${dataset}/inputs: {persist: true}  # `persist` keeps DVC from restoring it from its run cache.

  prepare:
    cmd: python -m stages prepare
    deps:
      - work/${dataset}/inputs/prepare
      - ${data_root}/${dataset}
    outs:
      - work/${dataset}/prepared

  splits:
    cmd: python -m stages splits
    deps:
      - work/${dataset}/inputs/splits
      - ${data_root}/${dataset}
      - work/${dataset}/prepared/dataset.json
    outs:
      - work/${dataset}/splits.json

  text:
    cmd: python -m stages text
    deps:
      - work/${dataset}/inputs/text
      - work/${dataset}/prepared/dataset.json
    outs:
      - work/${dataset}/text.safetensors

  features:
    cmd: python -m stages features
    deps:
      - work/${dataset}/inputs/features
      - work/${dataset}/prepared
    outs:
      # Kept between runs, so that only what changed is redone. Later stages depend on the small index alone.
      - work/${dataset}/features: {persist: true}
      - work/${dataset}/features.json

  probe:
    cmd: python -m stages probe
    deps:
      - work/${dataset}/inputs/probe
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/splits.json
      - work/${dataset}/features.json
    outs:
      - work/${dataset}/probes

  project:
    foreach: ${models}
    do:
      cmd: python -m stages project ${key}
      deps:
        - work/${dataset}/inputs/project@${key}
        - work/${dataset}/prepared/dataset.json
        - work/${dataset}/splits.json
        - work/${dataset}/features.json
        - work/${dataset}/text.safetensors
      outs:
        - work/${dataset}/projections/${key}

  train:
    foreach: ${models}
    do:
      cmd: python -m stages train ${key}
      deps:
        - work/${dataset}/inputs/train@${key}
        - work/${dataset}/prepared/dataset.json
        - work/${dataset}/splits.json
        - work/${dataset}/features.json
      outs:
        - work/${dataset}/detectors/${key}

  infer:
    foreach: ${models}
    do:
      cmd: python -m stages infer ${key}
      deps:
        - work/${dataset}/inputs/infer@${key}
        - work/${dataset}/prepared/dataset.json
        - work/${dataset}/splits.json
        - work/${dataset}/features.json
        - work/${dataset}/detectors/${key}
      outs:
        - work/${dataset}/proposals/${key}

  evaluate:
    cmd: python -m stages evaluate
    deps:
      - work/${dataset}/inputs/evaluate
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/splits.json
      - work/${dataset}/features.json
      - work/${dataset}/text.safetensors
      - work/${dataset}/probes
      - work/${dataset}/projections/main
      - work/${dataset}/proposals/main
    outs:
      - work/${dataset}/detections
      - metrics/${dataset}/details/open_vocabulary.json: {cache: false}
      - metrics/${dataset}/details/zero_shot.json: {cache: false}
    metrics:  # DVC shows metrics and plots in the order of this file
      - metrics/${dataset}/headline: {cache: false}
      - metrics/${dataset}/open_vocabulary: {cache: false}
      - metrics/${dataset}/zero_shot: {cache: false}
    plots:
      - plots/${dataset}/charts/tables/open_vocabulary.json:
          {cache: false, template: stages/charts/rows.json, x: mAP, y: row, title: I. Open vocabulary}
      - plots/${dataset}/charts/tables/zero_shot.json:
          {cache: false, template: stages/charts/rows.json, x: mAP, y: row, title: II. Zero shot}
      - plots/${dataset}/charts/map_by_tiou.json:
          {cache: false, template: stages/charts/curves.json, x: tIoU, y: mAP, title: mAP against tIoU}
      - plots/${dataset}/charts/ap_by_class.json:
          {cache: false, template: stages/charts/bars.json, x: AP, y: class, title: AP by class}

  table:
    foreach: ${tables}
    do:
      cmd: python -m stages table ${key}
      deps:
        - work/${dataset}/inputs/table@${key}
        - work/${dataset}/prepared/dataset.json
        - work/${dataset}/splits.json
        - work/${dataset}/features.json
        - work/${dataset}/text.safetensors
        - work/${dataset}/probes
        - work/${dataset}/projections/main
        - work/${dataset}/proposals/main
        - work/${dataset}/projections/${item.group}
        - work/${dataset}/proposals/${item.group}
      outs:
        - metrics/${dataset}/details/${key}.json: {cache: false}
      metrics:
        - metrics/${dataset}/${key}: {cache: false}
      plots:
        - plots/${dataset}/charts/tables/${key}.json:
            {cache: false, template: stages/charts/rows.json, x: mAP, y: row, title: "Table ${key}"}

  sweep:
    cmd: python -m stages sweep
    deps:
      - work/${dataset}/inputs/sweep
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/splits.json
      - work/${dataset}/features.json
      - work/${dataset}/text.safetensors
      - work/${dataset}/probes
      - work/${dataset}/projections/main
      - work/${dataset}/proposals/main
    plots:
      - plots/${dataset}/charts/sweep.json:
          {cache: false, template: stages/charts/trade_off.json, x: mAP_base, y: mAP_novel, title: Threshold sweep}

  diagnose:
    cmd: python -m stages diagnose
    deps:
      - work/${dataset}/inputs/diagnose
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/splits.json
      - work/${dataset}/features.json
      - work/${dataset}/text.safetensors
      - work/${dataset}/probes
      - work/${dataset}/projections/main
      - work/${dataset}/proposals/main
    plots:
      - plots/${dataset}/charts/false_positives.json:
          {cache: false, template: stages/charts/shares.json, x: percent, y: count, title: What the detections are}
      - plots/${dataset}/charts/misses.json:
          {cache: false, template: stages/charts/shares.json, x: percent, y: count, title: Misses by length}
      - plots/${dataset}/charts/routing.json:
          {cache: false, template: stages/charts/shares.json, x: percent, y: count, title: Routing of true instances}

  timelines:
    cmd: python -m stages timelines
    deps:
      - work/${dataset}/inputs/timelines
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/splits.json
      - work/${dataset}/features.json
      - work/${dataset}/text.safetensors
      - work/${dataset}/probes
      - work/${dataset}/projections/main
      - work/${dataset}/proposals/main
    plots:
      - plots/${dataset}/timelines.png: {cache: false}

  losses:
    foreach: ${models}
    do:
      cmd: python -m stages losses ${key}
      deps:
        - work/${dataset}/inputs/losses@${key}
        - work/${dataset}/splits.json
        - work/${dataset}/detectors/${key}
        - work/${dataset}/projections/${key}
      plots:
        - plots/${dataset}/charts/losses/${key}.json:
            {cache: false, template: stages/charts/curves.json, x: epoch, y: loss, title: "Losses, ${key}"}

  learn:
    cmd: python -m stages learn
    deps:
      - work/${dataset}/inputs/learn
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/features.json
      - work/${dataset}/text.safetensors
    outs:
      - work/${dataset}/whole

  export:
    cmd: python -m stages export
    deps:
      - work/${dataset}/inputs/export
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/whole
    outs:
      # Not in DVC's cache, since DVC deletes what it has cached when the dataset changes.
      - work/${dataset}/model.safetensors: {cache: false, persist: true}

  report:  # stays last, since it prints the results
    cmd: python -m stages report
    deps:
      - work/${dataset}/inputs/report
      - stages/charts
      - metrics/${dataset}/details
      - plots/${dataset}/charts
      - plots/${dataset}/timelines.png
      - work/${dataset}/prepared/dataset.json
      - work/${dataset}/splits.json
      - work/${dataset}/features.json
      - work/${dataset}/text.safetensors
      - work/${dataset}/detectors
    outs:
      - plots/${dataset}/report.html: {cache: false}
      - plots/${dataset}/tables: {cache: false}
