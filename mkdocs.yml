site_name: riskmin
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Start:
      - Five minutes: index.md
      - The command line: command-line.md
      - Files and tables: files.md
      - Coming from other tools: migrating.md
  - Predict:
      - The default model: default-model.md
      - Error on new data: assessment.md
      - Probabilities, costs and ranges: decisions.md
      - Reasons and the report: explaining.md
      - Large data and clusters: cluster.md
  - Choose a model:
      - Losses, hypotheses and penalties: models.md
      - Boosted trees: trees.md
      - Tuning: tuning.md
  - Estimate effects:
      - Formulas and absorbed effects: formulas.md
      - Standard errors and tests: inference.md
      - Instruments: instruments.md
      - Smooth and monotone effects: smooths.md
      - Effects among many controls: partial-effects.md
      - Survival: survival.md
  - Deploy:
      - Putting a model to work: production.md
      - ONNX and SQL: export.md
  - Learn the theory:
      - Tutorial: tutorial.md
      - Theory and plots: theory.md
  - Reference:
      - API: api.md
      - Performance: performance.md
      - Architecture: architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            inherited_members: true
            heading_level: 3
            filters: ["!^_"]
