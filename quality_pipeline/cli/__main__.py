"""`python -m quality_pipeline.cli`."""

from quality_pipeline.cli.main import main

main(prog_name="quality-pipeline")
