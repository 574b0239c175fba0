site_name: Uncrumple
site_description: Find the manifold under a noisy point cloud and map it, keeping neighbours, distances and loops

nav:
  - Start:
      - Uncrumple: index.md
      - Coming from UMAP: from-umap.md
      - Coming from release 0.1: upgrading.md
      - Licence: licence.md
  - What is my data?:
      - Single cells: single-cell.md
      - Neural recordings: neural.md
      - Molecular simulations: molecules.md
      - Molecules by fingerprint: fingerprints.md
      - Tables of records: records.md
      - Distances and graphs: distances.md
      - Labelled rows: labels.md
      - A 3-D scan: scans.md
      - Large data: large-data.md
  - Can I believe the map?:
      - report.md
      - groups.md
      - loops.md
      - metrics.md
  - How do I change it?:
      - options.md
      - tuning.md
      - denoising.md
      - own-network.md
  - How good is it?:
      - benchmarks/index.md
      - benchmarks/maps.md
      - benchmarks/speed.md
      - benchmarks/denoising.md
      - benchmarks/loops.md
      - benchmarks/context.md
      - benchmarks/terms.md
      - paper.md
  - How does it work?:
      - how-it-works.md
      - architecture.md
  - Reference:
      - reference.md
      - API:
          - api/estimators.md
          - api/functions.md
          - api/metrics.md
          - api/report.md
          - api/plot.md
          - api/nn.md
          - api/datasets.md
      - commands.md
      - files.md
      - model-format.md

theme:
  name: material
  font: false  # web fonts need a network
  icon:
    logo: material/chart-scatter-plot
  palette:
    primary: blue grey
    accent: deep orange
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
    - toc.follow

extra:
  polyfills:
    - assets/iframe-worker.js  # given a script of this name, the offline plugin fetches none from a CDN
extra_css:
  - assets/manual.css

hooks:
  - docs/hooks.py
exclude_docs: |
  *.py
  __pycache__/
watch:
  - README.md
  - src

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)'  # so that find_loops finds uncrumple.find_loops(X)
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/numpydoc_extension.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
