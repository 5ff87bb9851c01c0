"""From params.yaml to typed settings, and from those to one plan for each stage."""
