"""Say where the packages are. Everything else about the project is in pyproject.toml."""

from setuptools import find_namespace_packages, setup

# The checkout's ssm_hf/modeling is only a link, which a source archive or a Windows clone does not keep.
packages = find_namespace_packages(include=["ssm_hf*"], exclude=["ssm_hf.modeling*", "*__pycache__"])

setup(
    packages=[*packages, "ssm_hf.modeling"],
    package_dir={"ssm_hf": "ssm_hf", "ssm_hf.modeling": "modeling"},
    package_data={
        "": ["py.typed", "*.pyi", "*.css", "*.html", "*.js", "*.json", "*.md", "*.npy", "*.txt", "*.yaml", "LICENSE*"]
    },
    include_package_data=False,
)
