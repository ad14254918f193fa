"""One module for each stage of dvc.yaml. `python -m stages NAME` calls the function of that name."""
