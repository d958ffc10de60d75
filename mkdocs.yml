site_name: npcausal
theme:
  name: readthedocs
strict: true
use_directory_urls: false
exclude_docs: tools/
hooks: [docs/tools/mkdocs_hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/tools/griffe_keywords.py]
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Using it:
      - choosing.md
      - data.md
      - learners.md
      - results.md
      - troubleshooting.md
      - scaling.md
      - from-r.md
  - Estimators:
      - estimators.md
      - heterogeneity.md
      - sensitivity.md
      - ivbds.md
      - ctseff.md
      - cdensity.md
      - longitudinal.md
      - ipsi.md
      - functionals.md
      - density.md
      - custom-estimands.md
  - Background:
      - methods.md
      - benchmarks.md
      - architecture.md
  - API reference:
      - api/npcausal.md
      - api/npcausal.results.md
      - api/npcausal.learners.md
      - api/npcausal.calculus.md
      - api/npcausal.protocol.md
