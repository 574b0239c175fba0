site_name: Uncrumple
site_description: Find the manifold under a noisy point cloud and map it, keeping neighbours, distances and loops

# The site has the repository's own layout, so one link works both there and in a browser of the source.
docs_dir: .
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/LICENSE
  !/docs
  *.py
  __pycache__/

nav:
  - Start:
      - README.md
      - docs/tutorial.md
      - docs/from-umap.md
      - CHANGELOG.md
  - Guides:
      - What is my data?:
          - docs/signal.md
          - docs/single-cell.md
          - docs/records.md
          - docs/distances.md
          - docs/neural.md
          - docs/molecules.md
          - docs/labels.md
          - docs/large-data.md
      - Can I believe the map?:
          - docs/report.md
          - docs/notebooks.md
          - docs/groups.md
          - docs/loops.md
      - What else can I do?:
          - docs/comparing.md
          - docs/options.md
          - docs/growing.md
          - docs/aligning.md
          - docs/denoising.md
          - docs/own-network.md
  - Benchmarks:
      - docs/benchmarks/index.md
      - docs/benchmarks/maps.md
      - docs/benchmarks/shapes.md
      - docs/benchmarks/wide.md
      - docs/benchmarks/speed.md
      - docs/benchmarks/denoising.md
      - docs/benchmarks/groups.md
      - docs/benchmarks/conditions.md
      - docs/benchmarks/loops.md
      - docs/benchmarks/context.md
      - docs/benchmarks/growing.md
      - docs/benchmarks/harm.md
      - docs/benchmarks/terms.md
  - Method:
      - docs/how-it-works.md
      - docs/paper.md
      - docs/architecture.md
  - Reference:
      - docs/reference.md
      - docs/commands.md
      - docs/files.md
      - docs/metrics.md
      - docs/model-format.md
      - API:
          - docs/api/estimators.md
          - docs/api/functions.md
          - docs/api/metrics.md
          - docs/api/report.md
          - docs/api/plot.md
          - docs/api/nn.md
          - docs/api/datasets.md

theme:
  font: false  # web fonts need a network
  icon:
    logo: lucide/chart-scatter
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow

extra:
  polyfills:
    - docs/assets/iframe-worker.js  # given a script of this name, the offline plugin fetches none from a CDN
extra_css:
  - docs/assets/manual.css

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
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
