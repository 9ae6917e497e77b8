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
      - section: Tutorials
        contents: tutorials/*.ipynb
      - section: Explanations
        contents: explanations/*.ipynb
      - section: Manual
        contents:
          - docs/input.md
          - docs/training.md
          - docs/audit.md
          - docs/repair.md
          - docs/editing.md
          - docs/python.md
          - docs/format.md
          - docs/results.md
          - docs/experiments.md
          - docs/speed.md
          - CONTRIBUTING.md
      - section: API reference
        contents:
          - section: Geometry
            contents: api/geometry/*.ipynb
          - section: Data
            contents: api/data/*.ipynb
          - section: Models
            contents: api/models/*.ipynb
          - section: Training
            contents: api/training/*.ipynb
          - section: Workflows
            contents: api/workflows/*.ipynb
          - section: Views
            contents: api/views/*.ipynb
          - section: Command line
            contents: api/cli/*.ipynb
          - section: Shared parts
            contents: api/*.ipynb
