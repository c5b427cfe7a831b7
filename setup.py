"""The one step of the build that pyproject.toml cannot declare: putting the sample data into the package."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithSampleData(build_py):
    """In a checkout data/ lies beside the package. An installed package has it inside, one folder nearer."""

    def run(self):
        super().run()
        if self.editable_mode:
            return
        package, code = Path(self.build_lib, "quality_pipeline"), shutil.ignore_patterns("*.py", "__pycache__")
        shutil.copytree("data", package / "data", ignore=code, dirs_exist_ok=True)
        for contract in package.glob("pipelines/*/*.yml"):
            contract.write_bytes(contract.read_bytes().replace(b"../../../data/", b"../../data/"))


setup(cmdclass={"build_py": BuildWithSampleData})
