project:
  type: website

metadata-files: [nbdev.yml]
filters: [links.lua]

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    code-overflow: wrap
    html-math-method: mathml
    grid:
      body-width: 900px

website:
  search: true
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 2
    contents:
      - text: Overview
        href: index.ipynb
      - section: Label
        contents: [docs/label.md, docs/names.md]
      - section: Audit, repair and ship
        contents: [docs/audit.md, docs/repair.md, docs/ship.md]
      - section: Shape
        contents: [docs/training.md, docs/editing.md, docs/separate.md]
      - section: Reproduce
        contents: [docs/experiments.md, docs/results.md, docs/speed.md]
      - section: Reference
        contents: [docs/input.md, docs/python.md, docs/format.md, CHANGELOG.md, CONTRIBUTING.md]
      - section: Tutorials
        contents: tutorials/*.ipynb
      - section: Explanations
        contents: explanations/*.ipynb
      - section: Chapters
        href: api/geometry/index.ipynb
        contents:
          - section: Shaping
            contents:
              - api/geometry/losses.ipynb
              - api/geometry/pooling.ipynb
              - api/geometry/moments.ipynb
              - api/geometry/alignment.ipynb
              - api/training/refresh.ipynb
              - api/geometry/scale_free.ipynb
              - api/training/pace/warm_start.ipynb
              - api/geometry/decoders.ipynb
              - api/geometry/space.ipynb
              - api/training/continual.ipynb
              - api/geometry/metrics.ipynb
              - api/geometry/subspaces.ipynb
              - api/geometry/balancing.ipynb
          - section: Unseen cells
            href: api/geometry/unseen/index.ipynb
            contents:
              - api/data/splits.ipynb
              - api/data/copies.ipynb
              - api/geometry/neighbors.ipynb
              - api/data/cells.ipynb
              - api/data/holdout.ipynb
              - api/geometry/factorization.ipynb
              - api/geometry/unseen/coverage.ipynb
              - api/geometry/unseen/classifiers.ipynb
              - api/geometry/unseen/intervals.ipynb
          - section: Repair
            href: api/geometry/repair/index.ipynb
            contents:
              - api/geometry/repair/crm.ipynb
              - api/geometry/repair/joint.ipynb
              - api/geometry/repair/depths.ipynb
              - api/geometry/repair/pool.ipynb
              - api/geometry/repair/mix.ipynb
              - api/geometry/repair/rule.ipynb
              - api/geometry/repair/numbers.ipynb
              - api/geometry/repair/acceptance.ipynb
              - api/geometry/repair/noise.ipynb
          - section: Separate branches
            href: api/training/separate/index.ipynb
            contents:
              - api/training/methods/separate.ipynb
              - api/training/separate/trial.ipynb
              - api/training/separate/moves.ipynb
              - api/training/separate/recoloring.ipynb
              - api/training/separate/invariance.ipynb
      - section: API reference
        href: api/index.ipynb
        contents:
          - auto: api/data
          - auto: api/experiment
          - auto: api/models
          - auto: api/training
          - auto: api/workflows
          - auto: api/views
          - auto: api/cli
          - section: Shared parts
            contents:
              - api/concepts.ipynb
              - api/settings.ipynb
              - api/errors.ipynb
              - api/files.ipynb
              - api/ownership.ipynb
              - api/limits.ipynb
              - api/progress.ipynb
              - api/processes.ipynb
              - api/results.ipynb
              - api/runs.ipynb
              - api/labeling.ipynb
